"""T(x) from a class-level T: the features choose where a wrong label goes, and never whether it is wrong.

With the diagonal held, a region whose wrong labels all go one way is no evidence for that other class.
"""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ...core.devices import batch_sum, row_shares
from ...core.projections import FOLDED_WIDTH, folded
from ..protocol import Problem

MAX_CLASSES = 32  # the coefficients grow as K^2, and each class has fewer rows to fit them
_RATE = 3e-3
_DECAY = 0.1
_FLOOR = 1e-4


def zero_coefficients(num_classes: int) -> Array:
    """[width, K, K]: the coefficients under which T(x) is T."""
    return jnp.zeros((FOLDED_WIDTH, num_classes, num_classes))


def coefficient_optimizer(problem: Problem) -> optax.GradientTransformation:
    return optax.adamw(
        optax.cosine_decay_schedule(_RATE, problem.steps, 0.1 * problem.endless), weight_decay=_DECAY
    )


def _standardized(features: Array, counts: Array) -> Array:
    """Centred, so that the coefficients leave the classes' mean T alone, and folded to their width."""
    shares = row_shares(counts.astype(features.dtype))
    centred = folded(features - jax.lax.stop_gradient(batch_sum(shares @ features)))
    variance = batch_sum(shares @ jnp.sum(centred**2, 1)) / min(features.shape[1], FOLDED_WIDTH)
    return centred * jax.lax.stop_gradient(jax.lax.rsqrt(variance + 1e-6))


def tilted(matrix: Array, coefficients: Array, features: Array, counts: Array) -> Array:
    """Each row's T(x). [K, K], [width, K, K], [B, D], whether each row counts [B] -> [B, K, K]."""
    on_diagonal = jnp.eye(len(matrix), dtype=bool)
    kept = jnp.diag(matrix)[:, None]
    scores = jnp.log(matrix + _FLOOR) + jnp.tensordot(_standardized(features, counts), coefficients, 1)
    return jnp.where(on_diagonal, kept, (1 - kept) * jax.nn.softmax(scores, where=~on_diagonal))
