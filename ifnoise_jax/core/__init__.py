"""The maths of both papers and their baselines, as pure functions for `jit`, `vmap`, `grad` and `pmap`.

Conventions: K classes; `logits` and `probs` are one example's prediction p of the true class;
`label` is the given, perhaps wrong, label y; T[i, j] = P(given = j | true = i). A key comes first.
"""

from .compact import CompactMatrix
from .dirichlet import (
    dirichlet_mean,
    dirichlet_sample,
    dirichlet_schedule,
    dirichlet_update,
    sampled_confusion,
    shrunk_share,
)
from .estimators import (
    anchor_indices,
    anchor_transition,
    counted_transition,
    dual_transition,
)
from .fusion import (
    fuse,
    fused_column,
    fused_matrix,
    fusion_error,
    kalman_gain,
    revise_ptm_column,
    revise_transition,
    uncertainty,
)
from .guard import GuardEvidence, row_trust, weigh_evidence
from .losses import (
    backward_loss,
    cross_entropy,
    forward_loss,
    posterior_forward_loss,
    posterior_reweight_loss,
    revision_loss,
    reweight_loss,
)
from .metrics import average_total_variation, estimation_error
from .noise import (
    double_pair_matrix,
    instance_flip_rates,
    instance_noise_row,
    pair_matrix,
    random_matrix,
    symmetric_matrix,
    tridiagonal_matrix,
)
from .parts import factorize_parts, part_dependent_bases, part_weights
from .posterior import (
    bayes_posterior,
    bayes_posterior_matrix,
    gated_ptm,
    min_norm_ptm,
    small_loss_gate,
)
from .robust_losses import (
    cores_loss,
    cores_sieve,
    dmi_loss,
    elr_loss,
    elr_target,
    gce_loss,
    ilfc_loss,
    label_smoothing_loss,
    mae_loss,
    plc_loss,
    plc_relabel,
)
from .selection import label_margin, low_loss_posterior, sharpen, smallest_share
from .tally import Tally, empty_tally, update_tally
from .total_variation import pairwise_total_variation, total_variation
from .transitions import Transition

__all__ = [
    "CompactMatrix",
    "GuardEvidence",
    "Tally",
    "Transition",
    "anchor_indices",
    "anchor_transition",
    "average_total_variation",
    "backward_loss",
    "bayes_posterior",
    "bayes_posterior_matrix",
    "cores_loss",
    "cores_sieve",
    "counted_transition",
    "cross_entropy",
    "dirichlet_mean",
    "dirichlet_sample",
    "dirichlet_schedule",
    "dirichlet_update",
    "dmi_loss",
    "double_pair_matrix",
    "dual_transition",
    "elr_loss",
    "elr_target",
    "empty_tally",
    "estimation_error",
    "factorize_parts",
    "forward_loss",
    "fuse",
    "fused_column",
    "fused_matrix",
    "fusion_error",
    "gated_ptm",
    "gce_loss",
    "ilfc_loss",
    "instance_flip_rates",
    "instance_noise_row",
    "kalman_gain",
    "label_margin",
    "label_smoothing_loss",
    "low_loss_posterior",
    "mae_loss",
    "min_norm_ptm",
    "pair_matrix",
    "pairwise_total_variation",
    "part_dependent_bases",
    "part_weights",
    "plc_loss",
    "plc_relabel",
    "posterior_forward_loss",
    "posterior_reweight_loss",
    "random_matrix",
    "revise_ptm_column",
    "revise_transition",
    "revision_loss",
    "reweight_loss",
    "row_trust",
    "sampled_confusion",
    "sharpen",
    "shrunk_share",
    "small_loss_gate",
    "smallest_share",
    "symmetric_matrix",
    "total_variation",
    "tridiagonal_matrix",
    "uncertainty",
    "update_tally",
    "weigh_evidence",
]
