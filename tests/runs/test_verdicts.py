"""An audit from a training run of one's own: verdicts, their ranked list, and a review drawn from them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ifnoise_jax import InputError, core, write_verdicts
from ifnoise_jax.audit.commands import verdict_runs
from tests.helpers import flipped, metrics_of

NAMES = np.array(["=cat", "dog", "emu"])
TRUTH = np.arange(400) % 3
LOGITS = (5 * np.eye(3)[TRUTH] + np.random.default_rng(0).normal(size=(400, 3))).astype(np.float32)
GIVEN, MATRIX = flipped(TRUTH), core.pair_matrix(3, 0.2)


def write(folder, rows=None):
    batches = np.pad(np.arange(400) if rows is None else rows, (0, 48), constant_values=-1).reshape(-1, 64)
    write_verdicts(folder, MATRIX, ((each, LOGITS[each], GIVEN[each]) for each in batches), class_names=NAMES)


def test_the_list_is_ranked_by_bayes_rule_and_names_stay_text(tmp_path):
    for _ in range(2):
        write(tmp_path)
    ranked = pd.read_csv(tmp_path / "label_issues.csv")
    joint = np.exp(LOGITS) * (0.99 * np.asarray(MATRIX).T[GIVEN] + 0.01 / 3)
    doubt = 1 - joint[np.arange(400), GIVEN] / joint.sum(1)
    np.testing.assert_allclose(ranked["error_probability"], doubt[ranked["id"]], atol=2e-3)
    assert sorted(ranked["id"]) == list(range(400)) and ranked["error_probability"].is_monotonic_decreasing
    assert set(ranked["given_label"]) == {"'=cat", "dog", "emu"}


def test_a_review_is_drawn_from_the_shards_and_measures_the_labels(ifnoise, monkeypatch):
    monkeypatch.setattr(verdict_runs, "_MAX_ROWS", 300)
    write("run")
    assert "Drew 300 of the 400 rows" in ifnoise("review", "run", "--sheets", 1)
    sheet = pd.read_csv(next(Path("run/review").glob("*sheet*.csv")))
    sheet.assign(true_label=NAMES[TRUTH[sheet["id"]]]).to_csv("answers.csv", index=False)
    assert "Drew" not in ifnoise("review", "run", "--answers", "answers.csv")
    low, high = metrics_of("run/review")["wrong_share_interval"]
    assert low < np.mean(GIVEN != TRUTH) < high


def test_what_cannot_be_ranked_is_refused(tmp_path, refused):
    with pytest.raises(InputError, match="came twice"):
        write("twice", np.arange(400) % 399)
    Path("config.json").write_text("{}")
    with pytest.raises(InputError, match="another run's results"):
        write(".")
    write("run")
    next(Path("run").glob("*.parquet")).rename("run/verdicts-00000-of-00002.parquet")
    assert "one file of verdicts for each host" in refused("review", "run", "--refit")
