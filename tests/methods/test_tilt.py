import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings

from ifnoise_jax import train
from ifnoise_jax.methods.shared.tilt import tilted, zero_coefficients
from tests.helpers import K, blobs, flipped, matrices

MATRIX = jnp.array([[0.6, 0.2, 0.2], [0.1, 0.6, 0.3], [0.0, 0.5, 0.5]])


def test_a_slope_moves_wrong_labels_between_classes_by_the_hand_worked_odds():
    # The features standardise to -1 and 1, so the odds of label 1 against 2 go from even to 1/3 and 3.
    rows = tilted(
        MATRIX, zero_coefficients(3).at[0, 0, 1].set(np.log(3)), jnp.array([[2.0], [8.0]]), jnp.ones(2)
    )
    np.testing.assert_allclose(rows[:, 0], [[0.6, 0.1, 0.3], [0.6, 0.3, 0.1]], atol=1e-3)
    np.testing.assert_allclose(rows[:, 1:], [MATRIX[1:]] * 2, atol=1e-3)


@pytest.mark.parametrize("width", [5, 300])
@settings(max_examples=10)
@given(matrix=matrices)
def test_any_slopes_keep_the_rows_distributions_and_the_diagonal(width, matrix):
    coefficients = jax.random.normal(jax.random.key(0), zero_coefficients(K).shape)
    rows = np.asarray(
        tilted(matrix, coefficients, jax.random.normal(jax.random.key(1), (6, width)), jnp.ones(6))
    )
    assert rows.min() >= 0
    np.testing.assert_allclose(rows.sum(2), 1, atol=1e-5)
    np.testing.assert_allclose(rows.diagonal(0, 1, 2), [matrix.diagonal()] * 6, atol=1e-6)


def test_training_finds_the_feature_that_steers_the_wrong_labels():
    features, truth = blobs(3000, gap=6)
    steered = (truth + np.where(features[:, 5] > 0, 1, 2)) % 3
    given_labels = np.where(np.random.default_rng(1).random(3000) < 0.4, steered, truth)
    states = []
    train(0, features, given_labels, "tv-if", "linear", monitor=lambda seen: states.append(seen.state) or {})
    coefficients = np.asarray(states[-1].learned)
    leaning = np.array(
        [coefficients[:6, row, (row + 1) % 3] - coefficients[:6, row, (row + 2) % 3] for row in range(3)]
    )
    assert (leaning[:, 5] > 1).all() and (np.abs(leaning).argmax(1) == 5).all()


def test_the_epoch_is_chosen_by_how_well_the_predicted_class_foretells_a_held_out_label():
    features, truth = blobs(600, gap=2)
    given_labels, seen = flipped(truth, 0.3), []
    result = train(0, features, given_labels, "tv-if", epochs=8, monitor=lambda each: seen.append(each) or {})
    last, rows = seen[-1], seen[-1].validation_rows
    predicted, held_out = last.logits(rows).argmax(1), given_labels[rows]
    alike = predicted[:, None] == predicted
    agreement = np.mean(predicted == held_out)
    prior = 0.99 * np.where(predicted == held_out, agreement, (1 - agreement) / 2) + 0.01 / 3
    chances = ((alike & (held_out[:, None] == held_out)).sum(1) - 1 + 10 * prior) / (alike.sum(1) - 1 + 10)
    assert result.history[-1]["validation_hard_loss"] == pytest.approx(-np.log(chances).mean(), abs=1e-4)
    losses = [entry["validation_hard_loss"] for entry in result.history if entry["stage"] == "fusion"]
    assert result.history[result.chosen_epoch - 1]["validation_hard_loss"] == min(losses)
