"""Which suggestions an export applies. A flag asks for a look, and a change needs evidence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...rows.labels import Votes
from .beliefs import Beliefs
from .support import SHOWN, change_keys, class_keys

if TYPE_CHECKING:
    from ..tasks.units import Units

# What `changed_by` can say, the strongest first.
BY_ANSWER = "reviewer"
BY_VOTES = "votes"
BY_OUTSIDE_MODEL = "outside model"
BY_REVIEWS = "reviews of similar rows"
BY_DISTINCT_CLASSES = "distinct classes"
BY_SUGGESTION = "suggestion"
BY_FILLING = "blank filled in"

# Of a class's right labels, in expectation. More mends more, and lets a wrong fit empty a class.
_MAX_SPOILT = 0.12
# Of a suggestion over the given label. Annotators' errors are never quite independent, so a narrow lead is
# none.
_ODDS_AMONG_VOTES = 2.0


def _within_budget(
    keys: np.ndarray, if_right: np.ndarray, risk: np.ndarray, is_wanted: np.ndarray
) -> np.ndarray:
    """[U]: the wanted changes, safest first, while each class expects to keep most of its right labels."""
    budgets = _MAX_SPOILT * np.bincount(keys, if_right)
    wanted = np.flatnonzero(is_wanted)
    wanted = wanted[np.lexsort((if_right[wanted], risk[wanted], keys[wanted]))]
    spent = np.cumsum(risk[wanted], dtype=float)
    firsts = np.searchsorted(keys[wanted], keys[wanted])
    spent -= (spent - risk[wanted])[firsts]
    is_allowed = np.zeros(len(keys), bool)
    is_allowed[wanted] = spent <= budgets[keys[wanted]]
    return is_allowed


def evidence_for(
    task: Units,
    beliefs: Beliefs,
    votes: Votes,
    outside: Sequence[np.ndarray],
    given: np.ndarray,
    suggested: np.ndarray,
    unreviewed: np.ndarray,
) -> np.ndarray:
    """[N]: the evidence that backs each row's change from `given` to `suggested` [U], or "".

    `outside` are other models' probabilities [U, K], and `unreviewed` [U] the suggestions before any review.
    A row takes the name of its weakest unit's evidence.
    """
    support = beliefs.support
    is_changed = (suggested != given) & (given >= 0)
    given, suggested = given.clip(0), suggested.clip(0)
    units = np.arange(len(given))

    is_voted = np.bincount(votes.row, votes.label == suggested[votes.row], len(given)) > 0
    is_predicted = np.any([(probs.argmax(1) == suggested) & probs.any(1) for probs in outside], 0)
    is_distinct = np.zeros(len(given), bool)
    if len(support.is_distinct):
        is_distinct = (
            support.is_distinct[class_keys(task, given)] & support.is_distinct[class_keys(task, suggested)]
        )
    is_unrefuted = ~np.isin(change_keys(task, given, suggested), support.refuted)
    was_suggested = is_unrefuted & (suggested == unreviewed)
    # An even chance of a floor is enough beside a second sign: another model, or annotators who disagree.
    is_probable = was_suggested & is_distinct & (support.floor >= 0.5)
    votes_differ = np.any(votes.label != votes.commonest()[votes.row])
    backs = {
        BY_VOTES: is_voted | (was_suggested & (support.votes >= SHOWN)),
        BY_OUTSIDE_MODEL: is_predicted & is_probable,
        BY_REVIEWS: is_unrefuted & (support.reviews >= SHOWN),
        BY_DISTINCT_CLASSES: is_probable & ((support.floor >= SHOWN) | votes_differ),
    }
    strength = np.select(list(backs.values()), range(len(backs)), len(backs))

    posterior = beliefs.posterior
    least_odds = _ODDS_AMONG_VOTES if votes_differ else 1
    is_likelier = task.probability_of(posterior, suggested) > least_odds * task.probability_of(
        posterior, given
    )
    is_wanted = is_changed & (strength < len(backs)) & is_likelier[task.row_of_unit]
    keys = class_keys(task, given)
    if_right = risk = posterior[units, given]
    if len(support.spoil_rates):  # a few reviews move the posterior further than they can vouch for
        stood_before = (suggested == unreviewed) & (
            backs[BY_VOTES] | backs[BY_OUTSIDE_MODEL] | backs[BY_DISTINCT_CLASSES]
        )
        risk = np.maximum(if_right, support.spoil_rates[keys] * ~stood_before)
    is_allowed = _within_budget(keys, if_right, risk, is_wanted)
    weakest = np.maximum.reduceat(
        np.where(is_changed, np.where(is_allowed, strength, len(backs)), -1), task.starts[:-1]
    )
    return np.array([*backs, "", ""], object)[weakest]
