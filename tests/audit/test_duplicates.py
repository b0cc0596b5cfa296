import numpy as np
import pandas as pd
import pytest

from ifnoise_jax import InputError, audit_labels
from ifnoise_jax.audit.data import neighbours
from ifnoise_jax.audit.data.duplicates import find_oddities
from ifnoise_jax.audit.data.folds import make_folds
from ifnoise_jax.rows.features import Features
from ifnoise_jax.rows.labels import Votes
from tests.helpers import blobs, flipped


def test_duplicates_test_repeats_and_outliers_are_found_and_nothing_else(tmp_path, no_fitting):
    features, truth = blobs(300, width=12)
    test, test_truth = blobs(60, width=12, seed=1)
    features[3], features[6], features[10] = features[0], features[0] + 0.01, features[9]
    features[20], test[4] = 30, features[50] + 0.01
    frames = [
        pd.DataFrame(each).assign(label=labels) for each, labels in ((features, truth), (test, test_truth))
    ]
    run = audit_labels(frames[0], "label", test=frames[1], out=tmp_path)
    issues = run.issues.assign(row=run.issues["id"].astype(int) - 1).set_index("row").sort_index()
    assert issues["duplicate_group"].dropna().to_dict() == {9: 1, 10: 1, 0: 2, 3: 2, 6: 2}
    assert list(issues.index[issues["duplicates_conflict"]]) == [9, 10]
    assert list(issues.index[issues["exact_copy"]]) == [0, 3, 9, 10]
    assert issues["repeated_in_test_row"].dropna().to_dict() == {50: 5} and list(
        issues.index[issues["outlier"]]
    ) == [20]
    assert all(
        f'id="{part}"' in (tmp_path / "report.html").read_text("utf-8")
        for part in ("duplicates", "repeats", "outliers")
    )


def test_near_copies_are_found_across_many_cells(monkeypatch):
    monkeypatch.setattr(neighbours, "_CELL", 100)
    features, truth = blobs(3000, width=30)
    features[200:400] = features[:200] + 0.1 * np.random.default_rng(1).standard_normal((200, 30))
    groups = find_oddities(features, truth >= 0, truth, None).duplicate_group
    assert np.mean((groups[:200] > 0) & (groups[:200] == groups[200:400])) > 0.95 and not groups[400:].any()


def test_different_people_who_tick_the_same_boxes_are_no_copies():
    boxes = np.random.default_rng(0).integers(0, 2, (5000, 15)).astype(np.float32)
    assert len(np.unique(boxes, axis=0)) < 4800
    assert not find_oddities(boxes, np.ones(5000, bool), np.zeros(5000, int), None).duplicate_group.any()


def test_copies_that_chain_all_groups_together_leave_five_even_folds():
    features, truth = blobs(200)
    features[1:-1:2], groups = features[2::2], np.arange(200) // 2
    folds = make_folds(Features(features), Votes.from_columns(truth[:, None]), truth < 0, 0, groups)
    assert np.bincount(folds.fold, minlength=5).min() > len(folds.fold) / 8


def test_a_group_stays_in_one_fold(tmp_path):
    features, truth = blobs(200)
    groups = np.random.default_rng(0).integers(0, 30, 200)
    folds = make_folds(Features(features), Votes.from_columns(truth[:, None]), truth < 0, 0, groups)
    assert (
        pd.Series(folds.fold[folds.place]).groupby(groups).nunique().max() == 1 and len(set(folds.fold)) == 5
    )
    with pytest.raises(InputError, match="has 3 groups"):
        audit_labels(
            pd.DataFrame(features).assign(label=truth, site=groups % 3), "label", group="site", out=tmp_path
        )


def test_outvoted_copies_are_flagged(tmp_path):
    features, truth = (np.concatenate([each] * 40) for each in blobs(60, width=20, gap=3))
    given = flipped(truth, 0.1)
    issues = audit_labels(pd.DataFrame(features).assign(label=given), "label", out=tmp_path).issues
    assert set(issues["id"][issues["flagged"]].astype(int) - 1) == set(np.flatnonzero(given != truth))
