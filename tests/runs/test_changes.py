"""A flag asks for a look, and a change needs evidence."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from ifnoise_jax import InputError, audit_labels, find_label_issues
from ifnoise_jax.audit.inference.beliefs import Support
from ifnoise_jax.audit.inference.support import SHOWN, with_review_support
from ifnoise_jax.audit.tasks.classes.task import ClassTask
from ifnoise_jax.label_models.dependence import copying_groups
from ifnoise_jax.rows.labels import Votes
from tests.helpers import blobs, flipped

NAMES = np.array(["ant", "bee", "cat"])


def table_of(features, **columns):
    return pd.DataFrame(features).add_prefix("x").assign(id=range(len(features)), **columns)


def distinct(rows=600):
    features, truth = blobs(rows)
    return table_of(features, label=NAMES[flipped(truth)]), NAMES[truth]


def test_a_rare_class_that_overlaps_is_kept(tmp_path):
    random = np.random.default_rng(0)
    truth = random.random(1500) < 0.05
    table = table_of(random.normal(size=(1500, 4)) + 0.7 * truth[:, None], label=np.where(truth, "yes", "no"))
    run = audit_labels(table, "label", id="id", out=tmp_path)
    rows = run.export()
    assert (rows["corrected_label"] == rows["label"]).all() and rows["keep"].all()
    assert run.issues["error_probability"].max() < 0.9 and not run.metrics["noise_is_shown"]


def test_distinct_classes_are_mended_and_the_evidence_is_named(ifnoise):
    table, truth = distinct()
    run = audit_labels(table, "label", id="id", out="run")
    rows = run.export()
    is_changed = rows["corrected_label"] != rows["label"]
    assert np.mean(rows["corrected_label"] == truth) > 0.98
    assert set(rows["changed_by"][is_changed]) == {"distinct classes"} and not any(
        rows["changed_by"][~is_changed]
    )
    assert f"distinct classes: {is_changed.sum()}" in ifnoise("export", "run", "--out", "clean.csv")
    assert (run.export(changes="reviewed")["corrected_label"] == rows["label"]).all()
    again = audit_labels("clean.csv", "corrected_label", id="id", out="again").metrics["columns"]
    assert all("left out" in again[name] for name in ("label", "weight", "changed_by"))


def test_a_persons_word_stands(tmp_path):
    table, truth = distinct(300)
    is_wrong = table["label"] != truth
    is_verified = is_wrong & (table["id"] < 30)  # many more would show that the classes overlap
    run = audit_labels(
        table.assign(ok=np.where(is_verified, "yes", "")), "label", id="id", verified="ok", out=tmp_path
    )
    assert set(run.export(changes="all")["changed_by"][~is_verified]) != {""}
    stubborn = table[is_wrong & ~is_verified][:3]
    rows = run.review(stubborn[["id"]].assign(true_label=stubborn["label"])).export(changes="all")
    stands = is_verified | table["id"].isin(stubborn["id"])
    assert (rows["corrected_label"] == table["label"])[stands].all()


def test_verified_labels_that_differ_need_a_name(tmp_path):
    table, truth = distinct(150)
    table = table.assign(
        human=np.where(table["id"] < 60, truth, ""), ok=np.where(table["id"] < 60, "yes", "")
    )
    flags = {"label": ["label", "human"], "id": "id", "verified": "ok", "out": tmp_path}
    with pytest.raises(InputError, match="--verified-by"):
        audit_labels(table, **flags)
    assert list(audit_labels(table, verified_by="human", **flags).export()["corrected_label"][:60]) == list(
        truth[:60]
    )


def test_columns_that_share_no_label_are_no_annotators(tmp_path):
    table, truth = distinct(90)
    with pytest.raises(InputError, match="shares no label"):
        audit_labels(
            table.assign(size=np.where(truth == "cat", "big", "small")),
            ["label", "size"],
            id="id",
            out=tmp_path,
        )


def test_copies_are_grouped_and_independent_experts_are_not():
    random = np.random.default_rng(0)
    truth = random.integers(3, size=1000)

    def right_on(share):
        return np.where(random.random(1000) < share, truth, (truth + random.integers(1, 3, 1000)) % 3)

    judge = right_on(0.7)
    copies = [np.where(random.random(1000) < 0.85, judge, right_on(0.75)) for _ in range(2)]
    groups = copying_groups(Votes.from_columns(np.column_stack([judge, *copies, right_on(0.9)])))
    assert groups.tolist() == [0, 0, 0, 3]
    experts = np.column_stack([right_on(each) for each in (0.95, 0.95, 0.95, 0.6)])
    assert copying_groups(Votes.from_columns(experts)).tolist() == [0, 1, 2, 3]


def test_annotators_who_only_ever_say_no_are_no_copies():
    columns = np.zeros((400, 3), int)
    columns[:20, 2] = 1
    assert copying_groups(Votes.from_columns(columns)).tolist() == [0, 1, 2]


def test_named_columns_give_one_result_whole_or_in_chunks():
    features, truth = blobs(300)
    names = NAMES[::-1]
    frame = pd.DataFrame(
        np.exp(features[:, :3]) / np.exp(features[:, :3]).sum(1, keepdims=True), columns=names
    )
    whole, chunks = (
        find_label_issues(each, names[flipped(truth)]) for each in (frame, iter([frame[:100], frame[100:]]))
    )
    assert (whole.flagged == chunks.flagged).all() and np.mean(
        whole.flagged == (flipped(truth) != truth)
    ) > 0.97


@pytest.mark.slow
def test_drift_is_reported_of_a_shift_and_not_of_another_draw(tmp_path):
    table, _ = distinct(900)
    run = audit_labels(table[:450], "label", id="id", out=tmp_path / "run")
    for name, batch in {"same": table[450:], "moved": table[450:].assign(x5=table["x5"] + 3)}.items():
        findings = run.check(batch, out=tmp_path / name).metrics["findings"]
        assert any("tell a new row" in each for each in findings) == (name == "moved")


@pytest.mark.parametrize(
    "mended, spoilt, is_shown, is_refuted",
    [
        (4, 0, False, False),
        (5, 0, True, False),
        (24, 12, True, False),
        (0, 3, False, True),
        (0, 0, False, False),
    ],
)
def test_a_few_lucky_reviews_back_no_change_but_a_few_can_stop_one(mended, spoilt, is_shown, is_refuted):
    true = np.repeat([1, 0, -1], [mended, spoilt, 1])
    task = ClassTask(["a", "b"], len(true))
    support = with_review_support(task, Support(floor=1.0), 0 * true, 1 + 0 * true, true)
    assert (support.reviews >= SHOWN, support.floor == 0) == (is_shown, is_refuted)
    assert support.spoil_rates[1] == pytest.approx(0.35 + (0.35 * 0.65 / 3) ** 0.5)


@pytest.mark.parametrize("floor, credence", [(0.2, 2 / 3), (0.62, 2 / 3), (0.85, 0.85), (1, 1)])
def test_no_flag_is_surer_than_the_floor_that_it_rests_on(monkeypatch, floor, credence):
    """The floor's prior probability is 0.62, so that much is no evidence."""
    monkeypatch.setattr("ifnoise_jax.audit.inference.support.probability_of_floor", lambda *_: floor)
    features, truth = blobs(600)
    probs = softmax(features[:, :3], axis=1)
    assert find_label_issues(probs, flipped(truth)).error_probability.max() == pytest.approx(
        credence, abs=0.01
    )
