import numpy as np
import pytest

from ifnoise_jax import NoiseRobustClassifier, add_noise, core
from ifnoise_jax.noise.evenness import evidence_for_even_noise
from tests.helpers import blobs


def test_bayes_factors_worked_by_hand():
    # Two right labels: 3/4 x 4/5 under one shared rate, 3/4 x 3/4 under a rate each.
    assert evidence_for_even_noise(np.eye(2)) == pytest.approx(np.log(16 / 15))
    # The same wrong label twice: 1/8 x 1/5 spread evenly, 1/8 x 3/10 in a free row.
    assert evidence_for_even_noise(np.array([[0, 2, 0], [0, 0, 0], [0, 0, 0]])) == pytest.approx(
        np.log(2 / 3)
    )


@pytest.mark.parametrize(
    ("matrix", "is_even"),
    [(core.symmetric_matrix(4, 0.2), True), (core.pair_matrix(4, 0.2), False), ([[0.7, 0.3], [0, 1]], False)],
)
def test_only_symmetric_noise_is_even(matrix, is_even):
    assert (evidence_for_even_noise(100 * np.asarray(matrix)) > 0) == is_even


def test_on_few_rows_with_even_noise_the_confidence_is_in_the_true_class():
    features, truth = blobs(2400, gap=3)
    given = add_noise(0, features[:240], truth[:240], "symm:0.25").labels
    probs = NoiseRobustClassifier().fit(features[:240], given).predict_proba(features[240:])
    accuracy = np.mean(probs.argmax(1) == truth[240:])
    assert accuracy > 0.9 and probs.max(1).mean() == pytest.approx(accuracy, abs=0.04)
