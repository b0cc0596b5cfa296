"""The intervals rest on how rows were drawn, however poor the model."""

import numpy as np
import pytest

from ifnoise_jax.audit.estimation.estimator import Sample
from ifnoise_jax.audit.estimation.rounds import ReviewStatus, Round
from ifnoise_jax.audit.inference.beliefs import normalized_entropy
from ifnoise_jax.label_models.recalibration import Reviewed, recalibrated_posterior
from ifnoise_jax.label_models.reviewers import SlipRate, slip_rate
from tests.helpers import blobs

ROWS = 1500


def samples(generator, doubt, truth, given, slip=0.0, count=2, answered=100):
    """After each round, with three classes."""
    said, counts, rounds = np.full(len(truth), -1), np.zeros((len(truth), 3)), []
    believed = 0.01 + 0.97 * np.eye(3)[given]
    for number in range(count):
        wrong = (said >= 0) & (said != given)
        status = ReviewStatus(truth >= 0, said >= 0, counts.sum(1), wrong, wrong)
        drawn, known = (
            draw_round(generator, doubt, normalized_entropy(believed), status, 100 * number),
            np.flatnonzero(said >= 0),
        )
        assert ((said[drawn.rows] >= 0) == drawn.is_repeat).all() and len(set(drawn.rows)) == len(drawn.rows)
        rows = drawn.rows[:answered]
        answers = (
            truth[rows] + generator.integers(1, 3, len(rows)) * (generator.random(len(rows)) < slip)
        ) % 3
        counts[rows, answers] += 1
        said[rows] = np.where(said[rows] < 0, answers, said[rows])
        rounds.append(Answered(drawn, said[drawn.rows], given[drawn.rows], known))
        yield Sample(rounds, said, given, 3, slip_rate(counts[said >= 0], believed[said >= 0]))


def problem(share, generator, rows=ROWS):
    truth = np.arange(rows) % 3
    return truth, (truth + (generator.random(rows) < share)) % 3


def test_an_estimate_worked_by_hand():
    # Five rows stand for ten each, and five for thirty each. One of each sort is wrong: 40 of 200.
    drawn = Round(
        np.arange(10), np.repeat([0.1, 1 / 30], 5), np.zeros(10), np.zeros(10, bool), 200, 0.0, 0, 200
    )
    said, given = np.tile([1, 0, 0, 0, 0], 2), np.zeros(10, int)

    def estimate(slips):
        return Sample([Answered(drawn, said, given, given[:0])], said, given, 2, slips).wrong_share()

    exact = estimate(SlipRate())
    assert exact.share == pytest.approx(0.2) and exact.low < 0.05 and exact.high > 0.45
    # With a tenth of the answers slips, 12.5% wrong shows as 0.125 x 0.9 + 0.875 x 0.1.
    assert estimate(SlipRate(0.1, 0, 12, 6)).share == pytest.approx(0.125)


@pytest.mark.parametrize("model", ["good", "blind", "backwards"])
@pytest.mark.parametrize("share", [0, 0.02, 0.2, 0.5])
def test_each_kind_of_interval_holds_the_truth(model, share):
    truth, given = problem(share, generator := np.random.default_rng(0))
    wrong, held = truth != given, []
    doubt = {"good": 0.4 * wrong, "blind": 0, "backwards": 0.4 * ~wrong}[model] + 0.5 * generator.random(ROWS)
    values = wrong.mean(), wrong[given == 1].mean(), np.mean(given[truth == 0] == 1)
    for _ in range(150):
        found = [
            *samples(generator, doubt, truth, given, count=1, answered=60),
            *samples(generator, doubt, truth, given),
        ]
        ends = [(each.wrong_share()[1:3], each.wrong_share_of(1), each.matrix_cell(0, 1)) for each in found]
        held.append(
            [[low <= value <= high for (low, high), value in zip(each, values, strict=True)] for each in ends]
        )
    assert np.mean(held, 0).min() >= 0.87


def test_second_answers_bring_the_interval_of_a_slipping_reviewer_back_to_the_truth():
    truth, given = problem(0.15, generator := np.random.default_rng(0))
    doubt, held = 0.3 * (truth != given) + 0.5 * generator.random(ROWS), []
    for _ in range(150):
        found = [each.wrong_share() for each in samples(generator, doubt, truth, given, slip=0.1)]
        held.append([each.low <= np.mean(truth != given) <= each.high for each in found])
    unchecked, checked = np.mean(held, 0)
    assert unchecked < 0.7 and checked >= 0.87


def test_each_row_is_drawn_with_its_stated_chance_and_in_no_order():
    generator, doubt, nothing = np.random.default_rng(0), np.linspace(0, 1, 400), np.zeros(400, bool)
    status = ReviewStatus(~nothing, *[nothing] * 4)
    rounds = [draw_round(generator, doubt, doubt, status, 0) for _ in range(300)]
    for part in (slice(0, 20), slice(80, 100)):
        weights = np.concatenate([1 / drawn.chance[part] * (drawn.rows[part] < 200) for drawn in rounds])
        assert 100 * weights.mean() == pytest.approx(200, rel=0.05)


def test_answering_only_the_wrong_rows_measures_nothing_and_a_census_is_exact():
    truth, given = problem(0.2, generator := np.random.default_rng(0))
    drawn = draw_round(
        generator, generator.random(ROWS), 0 * given, ReviewStatus(truth >= 0, *[truth < 0] * 4), 0
    )
    said = np.where(truth != given, truth, -1)
    assert (
        Sample(
            [Answered(drawn, said[drawn.rows], given[drawn.rows], given[:0])], said, given, 3, SlipRate()
        ).wrong_share()
        is None
    )
    (few,) = samples(generator, generator.random(60), truth[:60], given[:60], count=1)
    assert few.wrong_share()[:3] == pytest.approx([np.mean(truth[:60] != given[:60])] * 3)


def taught(truth, given, rows, by_hand=False):
    believed = (0.001 + 0.997 * np.eye(3)[given]).astype(np.float32)
    reviewed = Reviewed(rows, np.eye(3, dtype=np.float32)[truth[rows]], np.full(len(rows), by_hand), rows)
    return recalibrated_posterior(blobs(900)[0], [believed], believed, np.eye(3)[given], given, reviewed)[0]


def test_reviews_teach_a_consistent_mistake_and_leave_right_labels_alone():
    features, truth = blobs(900)
    given, rows = np.where((truth == 0) & (features[:, 5] > 0), 1, truth), np.arange(100)
    assert np.mean(given == truth) < 0.85 and np.mean(taught(truth, given, rows).argmax(1) == truth) > 0.96
    assert taught(truth, truth, rows)[np.arange(900), truth].min() > 0.9


def test_corrections_picked_by_hand_do_not_condemn_the_rest():
    _, truth = blobs(900)
    given = np.where(np.arange(900) < 30, (truth + 1) % 3, truth)
    assert np.mean(taught(truth, given, np.arange(30), by_hand=True).argmax(1)[30:] == truth[30:]) > 0.98
