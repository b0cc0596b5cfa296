import numpy as np
import pytest

from ifnoise_jax import load_model
from ifnoise_jax.auto import fitting, student
from tests.helpers import blobs, flipped


def test_the_jitter_follows_the_gap_between_neighbours():
    grid = 3.0 * np.stack(np.meshgrid(*[np.arange(5)] * 4), -1).reshape(-1, 4)
    assert student.jitter_for(grid) == pytest.approx(0.8 * 3 / 2)


@pytest.mark.parametrize(
    ("sizes", "expected"), [([250, 250], True), ([400, 100], True), ([249, 250], False), ([2000, 100], False)]
)
def test_a_student_needs_enough_rows_in_even_classes(sizes, expected):
    assert student.suits(np.array(sizes)) is expected


def test_a_student_that_cannot_match_its_teacher_is_dropped():
    features = np.random.default_rng(0).standard_normal((1024, 4), np.float32)
    held_out = np.arange(1024) % 5 == 0

    def taught(truth):
        belief = np.where(np.eye(2, dtype=bool), 0.99, 0.01).astype(np.float32)[truth.astype(int)]
        blurred = (0.49 + 0.02 * belief).astype(np.float32)
        teacher = np.where((np.arange(1024) % 3 == 0)[:, None], 1 - blurred, blurred)
        return student.teach(0, features, held_out, teacher, belief, belief)

    assert taught(np.sin(1000 * features[:, 0]) > 0) is None
    kept = taught(features[:, 0] > 0)
    assert np.mean(kept.logits(features).argmax(1) == (features[:, 0] > 0)) > 0.95


def test_the_network_joins_the_model_and_is_stored_with_it(monkeypatch, tmp_path):
    features, truth = blobs(900)
    votes = flipped(truth)[:, None]
    monkeypatch.setattr(student, "_LEAST_ROWS", 901)
    alone = fitting.fit_auto(0, features, votes, 3)
    students = []
    monkeypatch.setattr(student, "_LEAST_ROWS", 900)
    monkeypatch.setattr(
        fitting, "teach", lambda *given: students.append(student.teach(*given)) or students[0]
    )
    joined = fitting.fit_auto(0, features, votes, 3)
    assert "network" in joined.choice and "network" not in alone.choice

    scaling = joined.model.variables["scaling"]
    taught = students[0].logits((features - scaling["mean"]) / scaling["deviation"])
    joined.model.save(tmp_path)
    logits = load_model(tmp_path).logits(features)
    np.testing.assert_allclose(logits, (alone.model.logits(features) + 2 * taught) / 3, atol=1e-3)
    assert np.mean(logits.argmax(1) == truth) > 0.97
