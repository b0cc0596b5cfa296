"""What is believed of every unit, once the reviews have been added to the evidence."""

import numpy as np
from scipy.optimize import brentq

from ...core.counting import add_confusions
from ...label_models.mixture import posterior_of
from ...label_models.recalibration import Reviewed, recalibrated_posterior
from ...label_models.reviewers import answer_likelihood
from ..estimation.estimator import Figure
from ..estimation.survey import Survey
from ..inference.beliefs import LEAST_DOUBT, Beliefs
from ..inference.support import credence_after_reviews, with_review_support
from ..store.state import State
from .answers import Answers

_MIN_SLIP_RATE = 0.001
_MAX_LOG_ODDS_SHIFT = 30.0
_MAX_DOUBT_OF_AN_ANSWER = 0.4  # the model may doubt an answer that nobody disputes, but never outvote it


def _unreviewed(state: State, first_given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The posterior and the votes' shares.

    A unit that the table has since corrected keeps its first label.
    """
    votes = state.data.votes
    is_edited = first_given != state.given_units
    labels = np.where(is_edited[votes.row], first_given[votes.row], votes.label)
    weights = 1 / np.bincount(votes.row)[votes.row]
    posterior = state.beliefs.posterior.copy()
    shares = add_confusions(np.zeros(posterior.shape), votes.row, labels, weights).astype(np.float32)
    posterior[is_edited] = posterior_of(state.beliefs.probs[is_edited].T, shares[is_edited].T + 0.01).T
    return posterior, shares


def _calibrated_to_the_sample(
    posterior: np.ndarray,
    credence: np.ndarray,
    answers: Answers,
    estimate: Figure | None,
    given: np.ndarray,
    is_open: np.ndarray,
) -> np.ndarray:
    """Calibration in the large: one shift of the open units' log odds, to the share that was measured."""
    if estimate is None or not is_open.any():
        return posterior
    is_shifted = (np.arange(posterior.shape[1]) == given[:, None]) & is_open[:, None]
    floored = np.where(is_open[:, None], np.maximum(posterior, 1e-7 / posterior.shape[1]), posterior).astype(
        float
    )

    def shifted(shift: float) -> np.ndarray:
        odds = floored * np.where(is_shifted, np.exp(-shift), 1)
        return odds / np.maximum(odds.sum(1, keepdims=True), 1e-30)

    def wrong_share(shift: float) -> float:
        task = answers.state.task
        doubts = credence[task.starts[:-1]] * task.row_doubts(shifted(shift), given)
        return float(
            np.where(answers.is_known, answers.status.said_wrong, doubts)[answers.status.population].mean()
        )

    target = estimate.estimate - LEAST_DOUBT * is_open.mean()
    least = wrong_share(-_MAX_LOG_ODDS_SHIFT)
    most = wrong_share(_MAX_LOG_ODDS_SHIFT)
    target = least + (most - least) * np.clip((target - least) / max(most - least, 1e-12), 1e-5, 1 - 1e-5)
    shift = brentq(
        lambda shift: wrong_share(shift) - target, -_MAX_LOG_ODDS_SHIFT, _MAX_LOG_ODDS_SHIFT, xtol=1e-4
    )
    return shifted(shift).astype(np.float32)


def _uphold(posterior: np.ndarray, true_label: np.ndarray, row_sizes: np.ndarray) -> None:
    """In place, for the units whose answers agree."""
    agreed = np.flatnonzero(true_label >= 0)
    at_answer = agreed, true_label[agreed]
    max_doubt = _MAX_DOUBT_OF_AN_ANSWER / row_sizes[agreed]
    kept = max_doubt / np.maximum(1 - posterior[at_answer], max_doubt)
    posterior[agreed] *= kept[:, None]
    posterior[at_answer] += 1 - kept


def taught(answers: Answers) -> tuple[Beliefs, Survey]:
    """With what the sample measures, which has shaped the beliefs too."""
    state = answers.state
    task = state.task
    beliefs = state.beliefs
    if not len(answers.reviewed):
        return beliefs, answers.survey(beliefs.posterior)
    row = task.row_of_unit
    row_sizes = task.sizes[row]
    units = task.units_of(answers.reviewed)
    first_given = task.codebook.of_units(answers.first_given)

    slip = max(answers.unit_slip_rate, _MIN_SLIP_RATE / row_sizes.mean())
    likelihood = answer_likelihood(answers.unit_counts, slip)
    likelihood = (likelihood / likelihood.max(1, keepdims=True)).astype(np.float32)
    reviewed = Reviewed(units, likelihood, answers.by_hand[row[units]], row[units])

    fared = state.metrics.get("opinions", {})
    models = [beliefs.probs, *(probs for name, probs in state.opinions.items() if fared[name]["weight"])]
    before, vote_shares = _unreviewed(state, first_given)
    posterior, held_out = recalibrated_posterior(
        state.data.features.dense, models, before, vote_shares, first_given, reviewed
    )
    true_label = task.codebook.of_units(answers.true_label)
    unanswered = posterior.copy()
    unanswered[units] = held_out
    support = with_review_support(task, beliefs.support, first_given, task.decode(unanswered), true_label)
    posterior[units] = posterior_of(posterior[units].T, likelihood.T).T
    _uphold(posterior, true_label, row_sizes)

    is_unreviewed = ~answers.is_reviewed[row]
    trusted = beliefs.trusted & is_unreviewed
    posterior[trusted] = beliefs.posterior[trusted]
    is_open = answers.status.population[row] & is_unreviewed & ~trusted
    credence = credence_after_reviews(beliefs, ~is_unreviewed, len(answers.reviewed))
    survey = answers.survey(unanswered)
    posterior = _calibrated_to_the_sample(
        posterior, credence, answers, survey.wrong_share(), first_given, is_open
    )
    beliefs = beliefs._replace(
        posterior=posterior, trusted=trusted, has_signal=True, credence=credence, support=support
    )
    return beliefs, survey
