"""The review loop, from a sheet or from Python."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ifnoise_jax import InputError, audit_labels, load_run
from tests.helpers import ROOT, blobs, column, metrics_of, read_rows

FEATURES, CLASSES = blobs(500)
NAMES = np.array(["007", "=cat", "dog"])
# A consistent mistake, which no model can see in the labels.
MISTAKEN = np.where((CLASSES == 0) & (FEATURES[:, 5] > -0.5), 1, CLASSES)
TABLE = (
    pd.DataFrame(FEATURES)
    .add_prefix("x")
    .assign(id=[f"{row:04}" for row in range(500)], label=NAMES[MISTAKEN])
)
TRUTH = dict(zip(TABLE["id"], NAMES[CLASSES], strict=True))
WRONG = np.mean(MISTAKEN != CLASSES)
TRAIN = ("train", "data.csv", "--label", "label", "--id", "id", "--out", "run")


def answered(run, count=100):
    queue = run.queue
    return queue.assign(
        true_label=[TRUTH[name] if place < count else "" for place, name in enumerate(queue["id"])]
    )


@pytest.fixture
def run(ifnoise, no_fitting):
    TABLE.to_csv("data.csv", index=False)
    ifnoise(*TRAIN)
    return load_run("run")


def test_two_rounds_measure_the_share_and_mend_the_model(tmp_path):
    new, truth = blobs(600, seed=3)
    run = audit_labels(
        TABLE,
        "label",
        id="id",
        test=pd.DataFrame(new).add_prefix("x").assign(label=NAMES[truth]),
        out=tmp_path,
    )
    before, first = run.metrics, run.queue
    assert list(first)[-3:] == ["given_label", "suggested_label", "true_label"] and len(first) == 100
    assert before["estimated_wrong_share"] < WRONG / 2 and before["wrong_share_interval"] is None
    assert "cannot be seen this way" in " ".join(before["findings"]) and before["test_accuracy"] < 0.85
    second = run.review(answered(run)).queue
    after = run.review(answered(run)).metrics
    assert not set(first["id"]) & set(second["id"]) and not set(run.queue["id"]) & {
        *first["id"],
        *second["id"],
    }
    low, high = after["wrong_share_interval"]
    assert after["reviewed"] == 200 and low < WRONG < high < low + 0.16 and after["test_accuracy"] > 0.97
    assert after["found_wrong"] + after["wrong_left"] == round(500 * after["estimated_wrong_share"])
    assert run.transition_matrix.loc["007", "=cat"] == pytest.approx(3 * WRONG, abs=0.08)
    assert np.mean(load_run(tmp_path).predict(TABLE) == NAMES[CLASSES]) > 0.97
    checked = pd.read_csv(tmp_path / "data_checked.csv", dtype=str)
    assert np.mean(checked["suggested_label"].str.lstrip("'") == NAMES[CLASSES]) > 0.97


@pytest.mark.parametrize("name", ["back.csv", "back.xlsx", "run/review_queue.csv"])
def test_a_sheet_as_a_spreadsheet_saves_it(name, run, ifnoise):
    sheet = answered(run, 40).replace("007", 7).assign(id=lambda frame: frame["id"].astype(int))
    sheet.loc[3, "true_label"] = "?"
    sheet = sheet.replace("=cat", "'=CAT" if name.endswith("csv") else " =CAT")
    sheet.to_excel(name, index=False) if name.endswith("xlsx") else sheet.to_csv(
        name, sep=";", index=False, encoding="utf-8-sig"
    )
    assert "90% interval" in ifnoise("review", "run", "--answers", name)
    reviewed = run.issues[run.issues["reviewed"]]
    assert len(reviewed) == run.metrics["sampled"] == 39 and list(reviewed["id"].map(TRUTH)) == list(
        reviewed["suggested_label"]
    )
    assert set(reviewed["error_probability"]) == {0, 1}


@pytest.mark.parametrize(
    "answers, message",
    [
        ({"0001": "dog", "nobody": "dog"}, "ids that the run lacks: 'nobody'"),
        ({"0001": "wolf"}, "classes that the run lacks: 'wolf'"),
        ({"0001": ""}, "no answers"),
        ({"0001": "dog", "1": "007"}, "two different answers"),
    ],
)
def test_a_bad_answer_is_named_and_changes_nothing(answers, message, run):
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    with pytest.raises(InputError, match=message):
        run.review(answers)
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


def test_rows_picked_by_hand_never_count_as_a_sample(run):
    picked = {name: TRUTH[name] for name in TABLE["id"][MISTAKEN != CLASSES][:60]}
    metrics = run.review(picked).metrics
    assert (metrics["reviewed"], metrics["wrong_share_interval"]) == (60, None)
    low, high = run.review(answered(run)).metrics["wrong_share_interval"]
    assert low < WRONG < high and run.metrics["sampled"] == 100


def test_answers_survive_a_torn_line_an_overwrite_and_an_edited_table(run, ifnoise):
    sheet = answered(run, 50)
    run.review(sheet[:30])
    with open("run/reviews.jsonl", "ab") as log:
        log.write(b'{"format_version": 2, "id": "00')
    interval, log = run.review(sheet).metrics["wrong_share_interval"], Path("run/reviews.jsonl").read_bytes()
    ifnoise(*TRAIN, "--overwrite")
    assert run.metrics["reviewed"] == 50 and Path("run/reviews.jsonl").read_bytes().startswith(log)

    corrected = TABLE.assign(
        label=np.where(TABLE["id"].isin(sheet["id"][:50]), NAMES[CLASSES], TABLE["label"])
    )
    corrected[::-1].to_csv("data.csv", index=False)
    ifnoise(*TRAIN[:-1], "new", "--reviews", "run")
    new = load_run("new")
    assert (
        new.metrics["wrong_share_interval"] == pytest.approx(interval)
        and not new.issues.query("reviewed")["flagged"].any()
    )

    corrected[corrected["id"] != sheet["id"][0]].to_csv("data.csv", index=False)
    assert f"row or class is gone: '{sheet['id'][0]}'" in ifnoise(*TRAIN, "--overwrite")
    assert (run.metrics["reviewed"], run.metrics["wrong_share_interval"]) == (49, None)


def test_without_ids_answers_follow_their_rows(tmp_path, no_fitting):
    table = TABLE.drop(columns="id")
    audit_labels(table, "label", out=tmp_path).review({"5": "dog"})
    issues = audit_labels(table[2:], "label", out=tmp_path, overwrite=True).issues
    assert issues.query("reviewed")[["id", "suggested_label"]].values.tolist() == [["3", "dog"]]


def test_a_run_is_reported_on_and_reviewed_without_its_data(run, ifnoise):
    page = Path("run/report.html").read_text("utf-8")
    for name in ("data.csv", "run/report.html"):
        Path(name).unlink()
    ifnoise("report", "run")
    assert Path("run/report.html").read_text("utf-8") == page
    sheet = answered(run)
    run.review(sheet)
    suggested = {row["id"]: row["suggested_label"].lstrip("'") for row in read_rows("run/data_checked.csv")}
    assert all(suggested[name] == TRUTH[name] for name in sheet["id"])


def test_a_run_of_the_release_is_refitted_once(ifnoise, refused, no_fitting):
    shutil.copytree(ROOT / "tests/stored/format1/table", "run")
    Path("back.csv").write_text("id,true_label\nT0000,returns\n")
    assert "--data table.csv" in refused("review", "run", "--answers", "back.csv")
    ifnoise("review", "run", "--answers", "back.csv", "--data", ROOT / "tests/stored/format1/table.csv")
    assert (
        metrics_of("run")["reviewed"] == 1
        and column(read_rows("run/label_issues.csv"), "reviewed").count("true") == 1
    )


@pytest.mark.slow
def test_a_named_method_is_trained_again_on_what_the_reviews_taught(tmp_path):
    run = audit_labels(
        TABLE, "label", id="id", method="ce", model="linear", epochs=6, learning_rate=0.1, out=tmp_path
    )
    assert np.mean(run.predict(TABLE) == NAMES[CLASSES]) < 0.88
    assert np.mean(run.review(answered(run)).predict(TABLE) == NAMES[CLASSES]) > 0.95
