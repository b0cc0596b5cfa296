"""Kernel logistic recalibration: feature-dependent label noise, learnt from reviewed rows.

    log p(y | x, labels) = log unreviewed(y) + a . signals(x, y) + s f_y(x, labels) + constant

f has a Gaussian-process prior, in its Nystrom approximation. Each scale s is tried, from 0 upwards, and the
fits are averaged by their cross-validated likelihood.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.optimize import minimize
from scipy.special import softmax

from ..core import forward_loss
from ..runtime.compiling import jit_for_tables
from ..runtime.padding import bucket, pad_to
from ..support.convergence import report_unconverged

_NUM_FOLDS = 8
_MAX_LANDMARKS = 512  # time and memory grow with them, and a finer kernel needs more reviews than that
_ROWS_A_CHUNK = 8192
_MAX_ITERATIONS = 80
_SMOOTHING = 0.01  # of the probability, spread over the classes: an unreviewed certainty is not believed

_KERNEL_SCALES = (0.0, 1.0, 2.0, 4.0, 8.0)  # s, in logits
_SCALE_PENALTY = 10  # few reviews cannot check each other, so each step in s costs this many nats over them
_KERNEL_SHARES = {"same label": 0.1, "similar": 0.8, "both": 0.1}

# The prior standard deviation of each signal's weight: wider learns from fewer reviews, and overfits them.
_MODEL_PRIOR_STD = 0.5
_VOTES_PRIOR_STD = 1.5
_BY_HAND_PRIOR_STD = 4.0


class Reviewed(NamedTuple):
    """[R] each, of the reviewed units."""

    units: np.ndarray
    likelihood: np.ndarray  # [R, K]: of each one's answers
    by_hand: np.ndarray  # picked by the user, perhaps for being wrong
    rows: np.ndarray  # the units of one row share a fold


class _Design(NamedTuple):
    """Of N rows of features, with T units each."""

    offset: Any  # [N, T, K]: the unreviewed log-posterior
    signals: Any  # [N, T, K, S]: each has one weight for all classes
    basis: Any  # [N, D]: each column has a weight for each unit and class

    def logits(self, signal_weights: Any, basis_weights: Any) -> Any:
        correction = (self.basis @ basis_weights).reshape(self.offset.shape)
        return self.offset + self.signals @ signal_weights + correction

    def split(self, flat: Any) -> tuple[Any, Any]:
        """The two kinds of weights, from one vector of them."""
        count = self.signals.shape[-1]
        return flat[..., :count], flat[..., count:].reshape(*flat.shape[:-1], self.basis.shape[1], -1)


@jit_for_tables
def _objective(flat: Array, design: _Design, answers: Array, is_training: Array) -> Any:
    """((the negative log-posterior of all folds' fits, each fit's losses and logits), its gradient)."""

    def loss(flat: Array) -> tuple[Array, tuple[Array, Array]]:
        logits = jax.vmap(design.logits)(*design.split(flat))
        losses = jax.vmap(jax.vmap(jax.vmap(forward_loss)), (0, None))(logits, answers).sum(2)
        return jnp.sum(losses * is_training) + jnp.sum(flat**2) / 2, (losses, logits)

    return jax.value_and_grad(loss, has_aux=True)(flat)


def _map_estimate(start: np.ndarray, *data: Any) -> np.ndarray:
    def value_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        (value, _), gradient = _objective(point.astype(np.float32).reshape(start.shape), *data)
        return float(value), np.asarray(gradient, np.float64).ravel()

    options = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-6}
    found = minimize(value_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    if found.nit >= _MAX_ITERATIONS:
        report_unconverged("L-BFGS of the recalibration", _MAX_ITERATIONS)
    return found.x.astype(np.float32).reshape(start.shape)


def _cosines(values: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Between every row and each landmark, about the rows' mean."""
    values = values.reshape(len(values), -1)
    centre = values.mean(0, dtype=np.float32)

    def directions(rows: Any) -> np.ndarray:
        centred = values[rows] - centre
        return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9)

    of_landmarks = directions(landmarks)
    chunks = (slice(start, start + _ROWS_A_CHUNK) for start in range(0, len(values), _ROWS_A_CHUNK))
    return np.concatenate([directions(chunk) @ of_landmarks.T for chunk in chunks])


def _nystrom_basis(features: np.ndarray, given: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Columns whose products are the kernel: rows are alike by their features, their labels or both."""
    similar = _cosines(features, landmarks)
    if given.shape[1] == 1:
        same = (given == given[landmarks].T).astype(np.float32)
    else:  # each unit's correction may depend on every unit's label
        same = 1 + (given > 0).astype(np.float32) @ (given[landmarks] > 0).T
    shares = _KERNEL_SHARES
    kernel = shares["same label"] * same + similar * (shares["similar"] + shares["both"] * same)
    eigenvalues, eigenvectors = np.linalg.eigh(kernel[landmarks].astype(np.float64))
    whitening = eigenvectors / np.sqrt(np.where(eigenvalues > 1e-4, eigenvalues, np.inf))
    return kernel @ whitening.astype(np.float32)


def recalibrated_posterior(
    features: np.ndarray,
    probs: Sequence[np.ndarray],
    posterior: np.ndarray,
    vote_shares: np.ndarray,
    given: np.ndarray,
    reviewed: Reviewed,
) -> tuple[np.ndarray, np.ndarray]:
    """[U, K]: what the reviews teach of units like each, before its own answers are added.

    Also the same for the reviewed units [R, K], by fits that have not seen their answers.

    `probs` are each model's, out of fold. Each row of `features` serves the same number of units in turn.
    """
    num_classes = posterior.shape[1]
    width = len(posterior) // len(features)

    def by_example(values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, width, num_classes)

    def smoothed_log(values: np.ndarray) -> np.ndarray:
        return np.log((1 - _SMOOTHING) * by_example(values) + _SMOOTHING / num_classes, dtype=np.float32)

    known = reviewed.units[::width] // width
    _, row = np.unique(reviewed.rows[::width], return_inverse=True)
    offset = smoothed_log(posterior)
    shares = by_example(vote_shares)
    # Rows picked by hand may be wrong more often than any like them. The last signal takes that up, and is 0
    # for all others.
    signals = np.stack([offset, *map(smoothed_log, probs), shares, shares], -1)
    prior_stds = [*[_MODEL_PRIOR_STD] * (1 + len(probs)), _VOTES_PRIOR_STD, 0]
    landmarks = known[:: -(-len(known) // _MAX_LANDMARKS)]
    basis = _nystrom_basis(features, given.reshape(-1, width), landmarks)
    everything = _Design(offset, (signals * prior_stds).astype(np.float32), basis)

    # Padded, so that a few shapes of program serve any number of reviews.
    size = bucket(len(known), 128)
    num_columns = bucket(basis.shape[1], 128)
    design = _Design._make(pad_to(each[known], size) for each in everything)
    by_hand = reviewed.by_hand[::width, None, None]
    design.signals[: len(known), ..., -1] = _BY_HAND_PRIOR_STD * shares[known] * by_hand
    answers = pad_to(by_example(reviewed.likelihood), size, fill=1)
    fold = pad_to(row % _NUM_FOLDS, size, fill=-1)
    is_held_out = fold == np.arange(_NUM_FOLDS + 1)[:, None]  # the last fit holds none out
    is_training = ((fold >= 0) & ~is_held_out).astype(np.float32)

    flat = np.zeros((_NUM_FOLDS + 1, len(prior_stds) + num_columns * width * num_classes), np.float32)
    held_out_log_likelihoods = []
    fits = []
    held_out_logits = []
    for scale in _KERNEL_SCALES:
        scaled = jax.device_put(design._replace(basis=pad_to(scale * design.basis, num_columns, 1)))
        flat = _map_estimate(flat, scaled, answers, is_training)
        (_, (losses, logits)), _ = _objective(flat, scaled, answers, is_training)
        held_out_log_likelihoods.append(-np.asarray(losses)[is_held_out].sum())
        held_out_logits.append(np.asarray(logits)[fold[: len(known)], np.arange(len(known))])
        signal_weights, basis_weights = scaled.split(flat[-1])
        fits.append((signal_weights, scale * basis_weights[: basis.shape[1]]))

    log_priors = -np.arange(len(fits)) * _SCALE_PENALTY / (row.max() + 1)
    averaged = np.zeros(offset.shape, np.float32)
    weights = softmax(held_out_log_likelihoods + log_priors)
    for weight, fit in zip(weights, fits, strict=True):
        averaged += weight * softmax(everything.logits(*fit), axis=2)
    held_out = np.tensordot(weights, softmax(held_out_logits, axis=-1), 1)
    return averaged.reshape(-1, num_classes), held_out.reshape(-1, num_classes)
