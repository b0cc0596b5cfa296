"""Words' labels as a Markov chain: independent probabilities, conditioned on making a valid BIO sequence.

The labels are 0 for O, then 1 + 2 t for B and 2 + 2 t for I of each type t. I follows only B or I of its own
type. `starts` [N + 1] are each sentence's first word, and the number of all.
"""

from collections.abc import Iterator

import numpy as np

from ..marks.spans import Spans

_MIN_PROBABILITY = 0.001  # of a span that is worth listing


def _states(labels: np.ndarray) -> np.ndarray:
    """0 outside a span, else 1 + its type."""
    return (labels + 1) // 2


def _previous(states: np.ndarray, starts: np.ndarray) -> np.ndarray:
    previous = np.roll(states, 1)
    previous[starts[:-1]] = 0
    return previous


def valid_sequence(labels: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """An I that continues nothing begins a span, as seqeval reads it."""
    labels = labels.clip(0)
    states = _states(labels)
    return np.where((states > 0) & (states != _previous(states, starts)), 2 * states - 1, labels)


def _by_position(starts: np.ndarray) -> Iterator[np.ndarray]:
    """The second words of all sentences, then the third, and so on."""
    lengths = np.diff(starts)
    return (starts[:-1][lengths > place] + place for place in range(1, lengths.max()))


def _normalizers(weights: np.ndarray) -> np.ndarray:
    """[U, states]: the weight of all the labels that may follow each state."""
    after_any = weights[:, :1] + weights[:, 1::2].sum(1, keepdims=True)
    return np.hstack([after_any, after_any + weights[:, 2::2]])


def _backward_pass(probs: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """p(label | the state before) is weights[word, label] / normalizers[word, state]."""
    weights = probs.astype(float) + 1e-12
    states = _states(np.arange(probs.shape[1]))
    for words in reversed([*_by_position(starts)]):
        message = _normalizers(weights[words])
        weights[words - 1] *= (message / message.max(1, keepdims=True))[:, states]
    return weights, _normalizers(weights)


def sequence_probability(probs: np.ndarray, labels: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[N]: of each sentence's `labels`, which are valid."""
    weights, normalizers = _backward_pass(probs, starts)
    words = np.arange(len(labels))
    transitions = weights[words, labels] / normalizers[words, _previous(_states(labels), starts)]
    return np.multiply.reduceat(transitions, starts[:-1])


def span_marginals(probs: np.ndarray, starts: np.ndarray) -> tuple[Spans, np.ndarray]:
    """Every span that is at all likely, with the probability of just those bounds and that type."""
    weights, normalizers = _backward_pass(probs, starts)
    # p(I | the word before is of its type), and 0 past a sentence's end.
    continues = np.vstack([weights[:, 2::2] / normalizers[:, 1:], np.zeros(probs.shape[1] // 2)])
    continues[starts] = 0

    # The forward pass, which leaves each word's marginals of B and I.
    marginals = weights / normalizers[:, :1]
    marginals[starts[:-1], 2::2] = 0
    for words in _by_position(starts):
        continued = (marginals[words - 1, 1::2] + marginals[words - 1, 2::2]) * continues[words]
        marginals[words, 2::2] = continued
        marginals[words, 1::2] *= 1 - continued.sum(1, keepdims=True)

    # Spans grow a word at a time. `survival` is the probability of at least that length.
    start, kind = np.nonzero(marginals[:, 1::2] > _MIN_PROBABILITY)
    spans = Spans(start, start + 1, kind)
    survival = marginals[start, 2 * kind + 1]
    found: list[tuple[np.ndarray, ...]] = []
    while not found or len(survival):
        longer = survival * continues[spans.end, spans.type]
        found.append((*spans, survival - longer))
        is_likely = longer > _MIN_PROBABILITY
        spans = spans._replace(end=spans.end + 1).take(is_likely)
        survival = longer[is_likely]
    *fields, probabilities = map(np.concatenate, zip(*found, strict=True))
    return Spans(*fields), probabilities


def non_maximum_suppression(spans: Spans, probabilities: np.ndarray) -> Spans:
    """The likeliest first, without any that overlaps a likelier one."""
    is_taken = bytearray(int(spans.end.max(initial=0)))
    order = np.argsort(-probabilities, kind="stable")
    kept = []
    for place, start, end in zip(
        order.tolist(), spans.start[order].tolist(), spans.end[order].tolist(), strict=True
    ):
        if not any(is_taken[start:end]):
            is_taken[start:end] = b"\1" * (end - start)
            kept.append(place)
    return spans.take(np.array(kept, int))
