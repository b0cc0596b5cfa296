"""The batch fit of the mixture: generalised EM at each of a grid of noise rates, keeping the likeliest.

A learner's own mistakes thin out as its margin grows, and wrong labels do not. That identifies the noise
rate, but often only weakly. So the fit at the highest rate is kept too.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from ..rows.arrays import check_inputs
from ..rows.labels import Votes, check_labels
from ..support.convergence import report_unconverged
from .blocks import Block
from .confusion import ConfusionModel, transition_from_counts
from .interface import Params, Statistics, add_statistics
from .mixture import Likelihood, MixtureParams, NoiseModel, posterior_of

# The sample that EM runs on. A larger one is slower, and barely moves so few weights.
_ROWS_TO_FIT = 12_000
_VALUES_TO_FIT = 2_000_000

# The grid, as shares of the rate at which hard predictions and labels differ, which overstates the noise.
_RATE_GRID = np.array([1, 0.93, 0.84, 0.72, 0.58, 0.43, 0.28, 0.14, 0.05, 0.01])
_PRIOR_OF_NO_NOISE = 0.1  # a point mass on the grid's end; the rest of the prior is uniform
_NEGLIGIBLE = 15.0  # nats behind the best rate, past which the walk down the grid stops

# An entropy prior on p(y | x), in nats for each e-fold. More finds heavier noise, and takes overlap for it.
_ENTROPY_PENALTY = 6.0
_ENTROPY_FLOOR = 0.02
# Gaussian priors. Wider ones follow few rows' chance patterns; narrower ones blur a good learner.
_WEIGHT_PRIOR_STD = 1.5
_BIAS_PRIOR_STD = 0.5
_MIN_PRIOR_STRENGTH = 0.03  # EM confirms its own pattern, and would drive a strength to nothing

_MAX_ITERATIONS = 8  # at each rate, which starts from the fit at the one before
_TOLERANCE = 0.1  # nats
_TOLERANCE_A_ROW = 1e-4


class _Iterate(NamedTuple):
    params: MixtureParams
    probs: np.ndarray  # [S, N]: p(y | x)
    posterior: np.ndarray  # [S, N]: the responsibilities
    log_likelihood: float
    objective: float  # the log-likelihood plus the log-priors
    converged: bool = False


def _e_step(block: Block, scores: np.ndarray, params: MixtureParams, likelihood: Likelihood) -> _Iterate:
    """The responsibilities, and the objective."""
    probs = params.probs(block, scores)
    log_likelihood = likelihood.marginal(probs)
    penalty = np.sum((params.weights / _WEIGHT_PRIOR_STD) ** 2) + np.sum((params.bias / _BIAS_PRIOR_STD) ** 2)
    entropy = -np.vdot(probs, np.log(probs)) / block.num_rows
    objective = log_likelihood - penalty / 2 - _ENTROPY_PENALTY * np.log(entropy + _ENTROPY_FLOOR)
    return _Iterate(params, probs, posterior_of(probs, likelihood.relative), log_likelihood, objective)


def _newton_direction(block: Block, scores: np.ndarray, current: _Iterate) -> tuple[np.ndarray, np.ndarray]:
    """For the weights, which stay non-negative, and the bias. The Hessian is the empirical Fisher (BHHH)."""
    params = current.params
    probs = current.probs
    residual = current.posterior - probs

    p_log_p = probs * np.log(probs)
    entropies = -p_log_p.sum(0)
    entropy_weight = _ENTROPY_PENALTY / (entropies.sum() + _ENTROPY_FLOOR * block.num_rows)
    logit_gradient = residual + entropy_weight * (p_log_p + entropies * probs)
    weight_gradient = np.tensordot(scores, logit_gradient, 2) - params.weights / _WEIGHT_PRIOR_STD**2
    bias_gradient = block.class_totals(logit_gradient) - params.bias / _BIAS_PRIOR_STD**2

    row_gradients = np.einsum("msn,sn->mn", scores, residual)
    cross_hessian = np.array([block.class_totals(each * residual) for each in row_gradients])
    bias_hessian = 2 * block.class_totals(residual**2) + 1 / _BIAS_PRIOR_STD**2  # its diagonal
    bias_hessian[-1] = np.inf  # a row's label is always listed, so a bias on the unlisted would give it away
    row_gradients = row_gradients.astype(np.float64)

    # The bias is eliminated by its Schur complement, which leaves non-negative least squares in the weights.
    gradient = weight_gradient - cross_hessian @ (bias_gradient / bias_hessian)
    hessian = row_gradients @ row_gradients.T - (cross_hessian / bias_hessian) @ cross_hessian.T
    eigenvalues, eigenvectors = np.linalg.eigh(hessian)
    roots = np.sqrt(eigenvalues.clip(0) + 1 / _WEIGHT_PRIOR_STD**2)
    target = roots * (params.weights @ eigenvectors) + gradient @ eigenvectors / roots
    weights, _ = nnls((eigenvectors * roots).T, target)

    weight_step = weights - params.weights
    return weight_step, (bias_gradient - weight_step @ cross_hessian) / bias_hessian


def _newton_step(block: Block, scores: np.ndarray, current: _Iterate, likelihood: Likelihood) -> _Iterate:
    """The generalised M-step of the weights and the bias, with a backtracking line search."""
    params = current.params
    weight_step, bias_step = _newton_direction(block, scores, current)
    for length in 0.4 ** np.arange(4):
        moved = params._replace(
            weights=params.weights + length * weight_step, bias=params.bias + length * bias_step
        )
        candidate = _e_step(block, scores, moved, likelihood)
        if candidate.objective >= current.objective:
            return candidate
    return current


def _empirical_bayes_step(block: Block, params: MixtureParams, current: _Iterate) -> MixtureParams:
    """Coordinate search on the priors' strengths, by the leave-one-out likelihood."""

    def log_likelihood(label_params: list[Params]) -> float:
        tried = params._replace(label_params=tuple(label_params))
        return tried.likelihood(block, current.posterior).marginal(current.probs)

    best = list(params.label_params)
    best_value = log_likelihood(best)
    for source, first in enumerate(params.label_params):
        for place in range(len(first.prior_strengths)):
            for factor in (4.0, 0.25):
                strengths = list(best[source].prior_strengths)
                strengths[place] = max(factor * strengths[place], _MIN_PRIOR_STRENGTH)
                candidate = best.copy()
                candidate[source] = first._replace(prior_strengths=tuple(strengths))
                value = log_likelihood(candidate)
                if value > best_value + _TOLERANCE:
                    best = candidate
                    best_value = value
                    break
    return params._replace(label_params=tuple(best))


def _run_em(noise_rate: float, block: Block, scores: np.ndarray, current: _Iterate) -> _Iterate:
    """At a fixed noise rate, from the fit at a nearby one."""
    tolerance = _TOLERANCE + _TOLERANCE_A_ROW * block.num_rows
    for iteration in range(_MAX_ITERATIONS):
        previous_objective = current.objective

        # M-step of the label models
        params = current.params._replace(noise_rate=noise_rate)
        params = params.updated(block, block.statistics(current.posterior))
        if iteration == 0:
            params = _empirical_bayes_step(block, params, current)

        # E-step, with each row left out of its own counts
        likelihood = params.likelihood(block, current.posterior)
        current = _e_step(block, scores, params, likelihood)

        # M-step of the learners' pool
        current = _newton_step(block, scores, current, likelihood)

        if iteration > 0 and abs(current.objective - previous_objective) < tolerance:
            return current._replace(converged=True)
    return current


def hard_em_step(block: Block, weights: np.ndarray) -> tuple[MixtureParams, np.ndarray]:
    """Takes each row's predicted class for its true class. Returns that posterior [S, N] too."""
    logits = np.tensordot(weights.astype(np.float32), block.scores(), 1) + np.minimum(block.log_sizes, 0)
    predicted = (logits == logits.max(0)).astype(np.float32)
    predicted /= predicted.sum(0)

    label_params = tuple(model.init() for model in block.evidence)
    params = MixtureParams(0.0, weights, np.zeros(block.num_classes + 1), label_params)
    params = params.updated(block, block.statistics(predicted))
    for model, fitted in zip(block.evidence, params.label_params, strict=True):
        if isinstance(model, ConfusionModel):
            below_chance = 0.95 - 1 / model.num_used  # at the rate of pure chance, a label would say nothing
            params = params._replace(noise_rate=min(fitted.summary.noise_rate, below_chance))
    return params, predicted


def _fit_each_rate(block: Block) -> tuple[_Iterate, _Iterate]:
    """The fit at the likeliest rate, and that at the highest."""
    scores = block.scores()
    params, responsibilities = hard_em_step(block, np.full(len(scores), 1 / len(scores)))
    for model in block.evidence:
        if isinstance(model, ConfusionModel):
            responsibilities = model.initial_posterior(block.classes, responsibilities)
    current = _Iterate(params, responsibilities, responsibilities, -np.inf, -np.inf)

    priors = (1 - _PRIOR_OF_NO_NOISE) * -np.gradient(_RATE_GRID)
    priors[-1] += _PRIOR_OF_NO_NOISE
    fits = []
    log_posteriors = []
    for share, prior in zip(_RATE_GRID.tolist(), priors, strict=True):
        current = _run_em(share * params.noise_rate, block, scores, current)
        fits.append(current)
        log_posteriors.append(current.objective + np.log(prior))
        if log_posteriors[-1] < max(log_posteriors) - _NEGLIGIBLE or not params.noise_rate:
            break
    return fits[int(np.argmax(log_posteriors))], fits[0]


def _em_step_on_all_rows(params: MixtureParams, block: Block) -> MixtureParams:
    """Of the label models alone, a chunk at a time."""
    totals: list[Statistics] = [() for _ in block.evidence]
    for chunk in block.chunks():
        statistics = chunk.statistics(params.posterior(chunk, was_counted=False))
        totals = [*map(add_statistics, totals, statistics)]
    return params.updated(block, totals)


def rows_to_fit(block: Block, seed: int) -> np.ndarray:
    """A random sample of the rows that have some evidence."""
    rows = np.flatnonzero(sum(model.is_observed() for model in block.evidence))
    count = min(_ROWS_TO_FIT, _VALUES_TO_FIT // len(block.classes))
    return np.sort(np.random.default_rng(seed).permutation(rows)[:count])


def fit_noise_model(block: Block, seed: int = 0) -> NoiseModel:
    sample = block.take(rows_to_fit(block, seed))
    best, highest = _fit_each_rate(sample)
    if not best.converged:
        report_unconverged("EM of the label model", _MAX_ITERATIONS)
    likeliest = best.params.updated(sample, sample.statistics(best.posterior))
    if sample.num_rows < block.num_rows:
        likeliest = _em_step_on_all_rows(likeliest, block)

    noisiest = highest.params._replace(label_params=likeliest.label_params)
    null = sum(model.null_log_likelihood() for model in sample.evidence)
    ratio = best.log_likelihood - len(likeliest.weights) / 2 - null
    return NoiseModel(likeliest, noisiest, ratio, sample.num_rows, best.converged)


def refit_transition(logits: Any, labels: Any) -> np.ndarray:
    """T from a network's logits on rows that it was not trained on, as `tv-if` refits it.

    A count of predictions against labels takes the network's own mistakes for noise; this does not. It needs
    some 20 rows a class.

    Args:
        logits: [N, K], of the true class.
        labels: the given class indices [N], or [N, annotators] with -1 for none.

    Returns:
        [K, K], with rows that sum to 1.
    """
    logits = check_inputs(np.asarray(logits, np.float32))
    columns, _ = check_labels(labels, len(logits), logits.shape[1])
    return likeliest_matrix(logits, Votes.from_columns(columns))


def likeliest_matrix(logits: np.ndarray, votes: Votes) -> np.ndarray:
    block = Block.whole([logits], [ConfusionModel.of(votes, logits.shape[1])])
    counts, _ = fit_noise_model(block).likeliest.label_params[0].statistics
    return transition_from_counts(counts[:-1]).astype(np.float32)
