"""Checkpoints of format 1, from before the guard. Each was stopped part of the way through its run."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from ifnoise_jax import InputError, core, train

STORED = Path(__file__).parent / "checkpoints"
SLOW = pytest.mark.slow
# The folder's name: the method, its settings, and the epochs of 10 that were finished.
RUNS = {
    "tv-if-early": ("tv-if", {}, 1),
    "tv-if-frozen": ("tv-if", {"tilt": False, "track": False}, 9),
    "tvd": ("tvd", {}, 9),
    "if-f-early": ("if-f", {}, 2),
    "if-f": ("if-f", {}, 6),
    "if-r-known": ("if-r", {"transition": np.asarray(core.pair_matrix(3, 0.25))}, 6),
    "if-f-v": ("if-f-v", {}, 9),
}
TRUTH = np.arange(240) % 3
FEATURES = (5 * np.eye(3, 4)[TRUTH] + np.sin(np.arange(960) ** 2).reshape(240, 4)).round(3).astype(np.float32)
GIVEN = (TRUTH + (np.arange(240) % 4 == 0)) % 3


def run(name, folder, **more):
    method, settings, _ = RUNS[name]
    options = {"epochs": 10, "batch_size": 24, "learning_rate": 0.1, **settings, **more}
    return train(0, FEATURES, GIVEN, method, "linear", checkpoint_dir=folder, **options)


def resumed(name, tmp_path, version=1, **more):
    return run(name, shutil.copytree(STORED / f"format{version}" / name, tmp_path / name), **more)


@pytest.mark.parametrize("name", [each if each == "tvd" else pytest.param(each, marks=SLOW) for each in RUNS])
def test_a_checkpoint_from_before_the_guard_resumes_under_it(name, tmp_path):
    result = resumed(name, tmp_path)
    assert result.resumed_from_step == 9 * RUNS[name][2] and len(result.history) == 10
    assert np.mean(result.model.predict(FEATURES) == TRUTH) > 0.97 and not result.settings["published"]
    # Nine more steps could not have counted this from nothing.
    assert core.average_total_variation(result.transition_matrix, core.pair_matrix(3, 0.25)) < 0.15


@SLOW
@pytest.mark.parametrize("name", ["tvd", "if-f", "if-f-v"])
def test_a_papers_method_resumes_as_published_with_the_releases_result(name, tmp_path):
    logits = resumed(name, tmp_path, published=True).last_model.logits(FEATURES[:6])
    np.testing.assert_allclose(
        logits, np.loadtxt(STORED / "format1" / f"{name}_logits.txt"), atol=0.1 if name == "tvd" else 1e-3
    )  # tvd draws its pairs anew


def test_a_setting_that_really_differs_is_still_refused(tmp_path):
    with pytest.raises(InputError, match="gamma was .*, now 0.7"):
        resumed("tvd", tmp_path, gamma=0.7)


@SLOW
@pytest.mark.parametrize("version", [2, 3])
def test_a_later_checkpoint_resumes(version, tmp_path):
    result = resumed("tv-if-early", tmp_path, version, refit=True)
    assert result.resumed_from_step == 9 and np.mean(result.model.predict(FEATURES) == TRUTH) > 0.97
