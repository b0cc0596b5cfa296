"""The intervals rest on how rows were drawn, however poor the model."""

import numpy as np
import pytest

from ifnoise_jax.audit.estimation.comparing import Contest, Marks, Metric
from ifnoise_jax.audit.estimation.estimator import Quantity, Sample
from ifnoise_jax.audit.estimation.sampling import Frame, draw_order, frame_of, sampled_places, sizes_for_doubt
from ifnoise_jax.audit.estimation.survey import Survey
from ifnoise_jax.label_models.recalibration import Reviewed, recalibrated_posterior
from ifnoise_jax.label_models.reviewers import SlipRate
from tests.helpers import blobs

ROWS = 1500


def sample_of(generator, doubt, count):
    order = draw_order(generator, np.argsort(doubt), sizes_for_doubt(len(doubt)))
    return Sample([frame_of(order, np.arange(len(doubt)) < count, len(doubt))], len(doubt), SlipRate(), 3)


def survey_of(sample, is_wrong, doubt, is_known=True):
    given = np.zeros(len(doubt), int)
    return Survey(
        sample, 1 * is_wrong, sample.is_sampled & is_known, given, is_wrong, given == 0, None, doubt, 2
    )


def test_an_estimate_worked_by_hand():
    # Five rows stand for ten each, and five for thirty each. One of each sort is wrong: 40 of 200.
    rows = np.arange(200)
    frame = Frame(np.isin(rows, [*range(5), *range(50, 55)]), np.where(rows < 50, 10.0, 30.0), 10)

    def estimate(slips):
        return survey_of(
            Sample([frame], 200, slips, 2), np.isin(rows, (0, 50)), np.full(200, 0.5)
        ).wrong_share()

    exact = estimate(SlipRate())
    assert exact.estimate == pytest.approx(0.2) and exact.low < 0.05 and exact.high > 0.45
    # With a tenth of the answers slips, 12.5% wrong shows as 0.125 x 0.9 + 0.875 x 0.1.
    assert estimate(SlipRate(0.1, 0, 10**7, 6)).estimate == pytest.approx(0.125, abs=1e-4)
    few = estimate(SlipRate(0.1, 0.05, 4, 3))
    assert few.estimate > 0.19 and few.low <= exact.low and few.high >= exact.high


@pytest.mark.parametrize("model", ["good", "blind", "backwards"])
@pytest.mark.parametrize("share", [0, 0.02, 0.2, 0.5])
def test_the_interval_holds_the_truth_whoever_skips_the_wrong_rows(model, share):
    generator, held = np.random.default_rng(0), []
    wrong = generator.random(ROWS) < share
    doubt = {"good": 0.4 * wrong, "blind": 0, "backwards": 0.4 * ~wrong}[model] + 0.5 * generator.random(ROWS)
    for _ in range(100):
        sample = sample_of(generator, doubt, 100)
        found = [survey_of(sample, wrong, doubt, is_known).wrong_share() for is_known in (True, ~wrong)]
        held.append([each is None or each.low <= wrong.mean() <= each.high for each in found])
        assert found[0]
    assert np.mean(held, 0).min() >= 0.87


@pytest.mark.parametrize("count", [20, 100])
def test_each_row_is_drawn_with_its_stated_chance(count):
    generator, doubt = np.random.default_rng(0), np.linspace(0, 1, 400)
    weights = np.mean([sample_of(generator, doubt, count).weights for _ in range(600)], 0)
    assert weights.reshape(4, 100).mean(1) == pytest.approx(1, rel=0.05)


def test_a_picked_row_joins_the_sample_once_the_sample_has_passed_it():
    was_put, was_answered = np.array([[1, 0, 1, 0, 0, 0], [1, 1, 0, 0, 1, 0]], bool)
    assert sampled_places(was_put, was_answered).tolist() == [True, True, True, False, False, False]


def test_answering_only_the_wrong_rows_measures_nothing_and_a_census_is_exact():
    generator = np.random.default_rng(0)
    wrong, doubt = generator.random(ROWS) < 0.2, generator.random(ROWS)
    assert survey_of(sample_of(generator, doubt, 100), wrong, doubt, wrong).wrong_share() is None
    census = survey_of(sample_of(generator, doubt[:60], 60), wrong[:60], doubt[:60])
    assert census.wrong_share() == pytest.approx([wrong[:60].mean()] * 3)


def test_a_good_guess_narrows_the_interval():
    generator = np.random.default_rng(0)
    values = generator.random(ROWS)
    sample = sample_of(generator, generator.random(ROWS), 100)
    observed = np.where(sample.is_sampled, values, np.nan)
    blind, informed = (
        sample.figure([Quantity(np.arange(ROWS), observed, guess)], lambda totals: totals[..., 0] / ROWS)
        for guess in (np.full(ROWS, 0.5), values + 0.05 * generator.standard_normal(ROWS))
    )
    assert informed.low < values.mean() < informed.high < informed.low + (blind.high - blind.low) / 2


@pytest.mark.parametrize(
    "metric, first, second",
    [
        ("accuracy", 0.8, 0.7),
        ("precision", 2 / 3, 0.5),
        ("recall", 2 / 3, 1 / 3),
        ("f1", 2 / 3, 0.4),
        ("macro-f1", (2 / 3 + 6 / 7) / 2, 0.6),
    ],
)
def test_each_metric_by_hand(metric, first, second):
    def marks(text):
        labels = np.array([*map(int, text)])
        return Marks(np.arange(10), 2 * np.arange(10) + labels, labels)

    truth, every = marks("1110000000"), np.ones(10, bool)
    models = {"a": marks("1101000000"), "b": marks("1000100000")}
    contest = Contest(models, marks("0000000001"), Metric(metric, 1), 10, False)
    sample = Sample([Frame(every, 1.0 * every, 10)], 10, SlipRate(), 2)
    found = [contest.measured(names, sample, truth, every).estimate for names in ("a", "b", "ab")]
    assert found == pytest.approx([first, second, first - second])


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
