"""Errors of spans, in the four kinds of MUC-5's scoring: missed, spurious, wrong type and wrong bounds."""

import numpy as np

from ..marks.spans import Findings, Spans, argmax_by_group
from ..units import ranges
from .chain import non_maximum_suppression

MISSED, SPURIOUS, WRONG_TYPE, WRONG_BOUNDS = "missed", "spurious", "wrong type", "wrong bounds"


def errors_of_spans(
    given: Spans, labels: np.ndarray, candidates: Spans, probabilities: np.ndarray, row_of_word: np.ndarray
) -> Findings:
    """One for each given span, and one for each stretch of unmarked words that may hold a span."""
    num_given = len(given.start)
    if_right = np.r_[probabilities, 0][given.places_in(candidates)]

    # Each word of each candidate, with the given span that it lies in, or -1.
    word = ranges(candidates.start, candidates.end)
    candidate = np.repeat(np.arange(len(probabilities)), candidates.end - candidates.start)
    owner = np.where(labels > 0, np.cumsum(labels.clip(0) % 2) - 1, -1)[word]
    in_any_span = np.bincount(word, probabilities[candidate], len(labels))

    # Each given span's likeliest rival, and the probability that some span overlaps it.
    overlaps = np.flatnonzero((owner >= 0) & (candidates.places_in(given) < 0)[candidate])
    overlaps = overlaps[argmax_by_group(owner[overlaps], probabilities[candidate[overlaps]])]
    rival = np.zeros(num_given, int)
    rival[owner[overlaps]] = candidate[overlaps]
    has_rival = np.zeros(num_given, bool)
    has_rival[owner[overlaps]] = probabilities[candidate[overlaps]] > 0
    overlapped = np.zeros(num_given)
    np.maximum.at(overlapped, owner[owner >= 0], in_any_span[word[owner >= 0]])

    is_spurious = ~has_rival | (1 - overlapped >= overlapped - if_right)
    instead = (candidates.take(rival) if len(probabilities) else given).only_where(~is_spurious)
    has_same_bounds = (instead.start == given.start) & (instead.end == given.end)
    kinds = np.where(is_spurious, SPURIOUS, np.where(has_same_bounds, WRONG_TYPE, WRONG_BOUNDS))

    unmarked = np.flatnonzero(np.bincount(candidate, owner >= 0, len(probabilities)) == 0)
    missed = non_maximum_suppression(candidates.take(unmarked), probabilities[unmarked])
    if_missed = [in_any_span[start:end].max() for start, end in zip(missed.start, missed.end, strict=True)]
    # A given span that should be several has a finding for each.
    is_likely = (
        (probabilities > 0.5)
        & (candidates.places_in(given) < 0)
        & (candidates.places_in(instead.take(instead.type >= 0)) < 0)
    )
    pieces = np.flatnonzero((owner >= 0) & is_likely[candidate])
    pieces = pieces[np.unique(candidate[pieces], return_index=True)[1]]
    split = owner[pieces]
    return Findings(
        row_of_word[np.r_[given.start, given.start[split], missed.start]],
        np.r_[kinds, np.full(len(split), WRONG_BOUNDS), np.full(len(if_missed), MISSED)],
        given.joined(given.take(split)).joined(missed.only_where(False)),
        instead.joined(candidates.take(candidate[pieces])).joined(missed),
        np.r_[1 - if_right, 1 - if_right[split], if_missed],
    )
