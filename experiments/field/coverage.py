"""How often each kind of interval holds its truth, over many simulated reviews of one run."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from ifnoise_jax.audit.estimation.sampling import ROUND, draw_round
from ifnoise_jax.audit.inference.beliefs import normalized_entropy
from ifnoise_jax.audit.review.answers import Answer, Answers, AskedRound
from ifnoise_jax.audit.review.teaching import reviewed_beliefs
from ifnoise_jax.audit.store.state import State
from ifnoise_jax.audit.tasks.classes.task import LARGER_CELL
from ifnoise_jax.audit.tasks.skills import measured_accuracies

ROUNDS = 2
_MODELS, _SAMPLES_A_MODEL = 4, 50


def with_slips(
    labels: np.ndarray, slip: float, num_classes: int, generator: np.random.Generator
) -> np.ndarray:
    shifts = generator.integers(1, num_classes, len(labels)) * (generator.random(len(labels)) < slip)
    return (labels + shifts) % num_classes


def _intervals(
    answers: Answers, truth: np.ndarray, posterior: np.ndarray
) -> Iterator[tuple[str, Any, float]]:
    """Each one's kind, its ends and its truth. A report widens some to take in the posterior's figure."""
    given, sample, votes = answers.first_given, answers.sample, answers.state.data.votes
    yield "total", answers.estimate and answers.estimate[1:3], np.mean((truth != given)[given >= 0])
    for label in np.unique(given[given >= 0]).tolist():
        yield "class", sample.wrong_share_of(label), np.mean(truth[given == label] != label)
        shares = posterior[given == label].sum(0) / posterior[given >= 0].sum(0)
        for true in np.intersect1d(np.flatnonzero(shares >= LARGER_CELL), truth).tolist():
            yield (
                "cell",
                sample.matrix_cell(true, label),
                np.mean(given[(truth == true) & (given >= 0)] == label),
            )
    right = np.bincount(votes.annotator, votes.label == truth[votes.row]) / np.bincount(votes.annotator)
    for ends, accuracy in (
        zip(measured_accuracies(votes, sample), right, strict=True) if len(right) > 1 else ()
    ):
        yield "annotator", ends, accuracy


def coverage(
    state: State, truth: np.ndarray, slip: float, generator: np.random.Generator
) -> list[dict[str, float]]:
    """After each round. A later round is drawn by a model that a first one taught; each serves 50 reviews."""
    tallies: list[dict[str, list[float]]] = [collections.defaultdict(list) for _ in range(ROUNDS)]
    rows = np.arange(len(truth))
    for _ in range(_MODELS):
        posteriors = [state.beliefs.posterior]
        for _ in range(_SAMPLES_A_MODEL):
            answers = Answers(state, {}, state.given, [], 0, [])
            for number, tally in enumerate(tallies):
                posterior, by_row = posteriors[number], dict(answers.by_row)
                drawn = draw_round(
                    generator,
                    1 - posterior[rows, state.given],
                    normalized_entropy(posterior),
                    answers.status,
                    ROUND * number,
                )
                asked = AskedRound(str(number), number, drawn, True, np.array(list(by_row), int), 1)
                said = with_slips(truth[drawn.rows], slip, len(state.class_names), generator)
                for row, label in zip(drawn.rows.tolist(), said.tolist(), strict=True):
                    by_row[row] = [
                        *by_row.get(row, ()),
                        Answer(f"{number} {row}", row, label, "", None, asked.key, False, ()),
                    ]
                answers = Answers(state, by_row, state.given, [*answers.rounds, asked], 0, [])
                if len(posteriors) == number + 1:
                    posteriors.append(reviewed_beliefs(answers).posterior)
                for kind, ends, value in _intervals(answers, truth, posteriors[number + 1]):
                    tally[kind] += [ends[0] <= value <= ends[1]] if ends else []
                    tally["width"] += [ends[1] - ends[0]] if kind == "total" else []
    return [{kind: float(np.mean(values)) for kind, values in tally.items() if values} for tally in tallies]
