"""The review loop, from a sheet or from Python."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ifnoise_jax import InputError, audit_labels, load_run
from ifnoise_jax.cli import main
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
    assert before["suspected_share"] < WRONG / 2
    assert before["estimated_wrong_share"] is None and before["wrong_share_interval"] is None
    assert "are wrong is unknown" in " ".join(before["findings"]) and before["test_accuracy"] < 0.85
    second = run.review(answered(run)).queue
    after = run.review(answered(run)).metrics
    assert len(set(first["id"]) & set(second["id"])) == after["reviewers"]["agreeing"] == 12
    assert after["reviewers"]["slip_rate"] < 0.03 and "agree on 12 of the 12" in after["findings"][-2]
    low, high = after["wrong_share_interval"]
    assert after["reviewed"] == 188 and low < WRONG < high < low + 0.16 and after["test_accuracy"] > 0.97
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
    assert reviewed["error_probability"].sub(0.5).abs().between(0.1, 0.4991).all()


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
    assert low < WRONG < high and 100 <= run.metrics["sampled"] < 160  # and those that it passed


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
        new.metrics["wrong_share_interval"] == pytest.approx(interval, abs=0.03)  # its guess is another
        and not new.issues.query("reviewed")["flagged"].any()
    )

    corrected[corrected["id"] != sheet["id"][0]].to_csv("data.csv", index=False)
    assert f"no row holds what was shown: '{sheet['id'][0]}'" in ifnoise(*TRAIN, "--overwrite")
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


def test_a_queue_filled_in_place_is_applied_by_a_refit(run, ifnoise):
    answered(run, 20).replace("=cat", "'=cat").to_csv("run/review_queue.csv", index=False)
    assert "review_queue_edited.csv" in ifnoise("review", "run", "--refit") and run.metrics["reviewed"] == 20


def test_a_round_is_dealt_into_sheets_that_come_back_in_any_order(run, ifnoise):
    asked = list(run.queue["id"])
    ifnoise("review", "run", "--sheets", 3)
    sheets = [pd.DataFrame(read_rows(f"run/review_round1_sheet{number}.csv")) for number in (3, 1, 2)]
    assert sorted(pd.concat(sheets)["id"]) == sorted(asked)
    for sheet, name, sampled in zip(sheets, ("Cy", "Al", "Bo"), (33, 67, 100), strict=True):
        metrics = run.review(sheet.assign(true_label=sheet["id"].map(TRUTH)), reviewer=name).metrics
        low, high = metrics["wrong_share_interval"]
        assert metrics["sampled"] == sampled and low < WRONG < high
    assert metrics["reviewers"]["names"] == ["Al", "Bo", "Cy"]


def test_no_answer_overwrites_anothers_and_a_disagreement_waits_for_a_decision(run):
    sheet = answered(run, 30)
    first, other = sheet["id"][0], next(name for name in NAMES if name != sheet["true_label"][0])
    run.review(sheet, reviewer="Al").review({first: other}, reviewer="Cy").review(sheet, reviewer="Al")
    (said,) = run.conflicts["answers"]
    assert "(Al, 20" in said and "(Cy, 20" in said and other in said and TRUTH[first] in said
    assert "disagree on 1 row" in run.metrics["findings"][-1]

    decided = run.conflicts.assign(true_label=other)
    run.review(decided).review(decided).review(sheet, reviewer="Al")
    assert not len(run.conflicts) and run.issues.set_index("id")["suggested_label"][first] == other
    metrics = run.review(sheet, reviewer="Bo").metrics
    assert metrics["disputed"] == 1 and metrics["reviewers"]["asked_twice"] == 30


def test_a_mended_sheet_replaces_its_reviewers_answers(run):
    sheet = answered(run, 30)
    run.review(sheet.assign(true_label=sheet["true_label"].replace("007", "dog")), reviewer="Al")
    metrics = run.review(sheet, reviewer="Al").metrics
    assert (metrics["reviewed"], metrics["sampled"], metrics["disputed"]) == (30, 30, 0)
    assert metrics["reviewers"]["asked_twice"] == 0
    reviewed = run.issues.query("reviewed")
    assert list(reviewed["suggested_label"]) == list(reviewed["id"].map(TRUTH))


def test_dealt_sheets_that_are_filled_in_place_count_once(run, ifnoise):
    ifnoise("review", "run", "--sheets", 2)
    for number, name in enumerate(("Al", "Bo"), 1):
        sheet = pd.read_csv(path := f"run/review_round1_sheet{number}.csv", dtype=str)
        sheet.assign(true_label=sheet["id"].map(TRUTH)).to_csv(path, index=False)
        ifnoise("review", "run", "--answers", path, "--reviewer", name)
    ifnoise("review", "run", "--refit")
    people = run.metrics["reviewers"]
    assert (run.metrics["sampled"], people["names"], people["asked_twice"]) == (100, ["Al", "Bo"], 0)


def test_lots_of_twenty_count_as_if_given_at_once(run):
    first = set(run.queue["id"])
    assert [run.review(answered(run, 20)).metrics["sampled"] for _ in range(5)] == [20, 40, 60, 80, 100]
    assert set(run.issues.query("reviewed")["id"]) == first


@pytest.mark.parametrize("mark", ["", "?"])
def test_a_reviewer_who_avoids_the_wrong_rows_passes_no_gate(mark, run):
    sheet = answered(run)
    is_wrong = sheet["true_label"] != sheet["id"].map(TABLE.set_index("id")["label"])
    metrics = run.review(sheet.assign(true_label=sheet["true_label"].mask(is_wrong, mark))).metrics
    assert metrics["found_wrong"] == 0 and metrics["wrong_share_interval"][1] > WRONG


def test_a_row_may_be_junk_or_of_a_class_that_is_missing(run):
    findings = run.review({"0001": "junk", "0002": "new: Wolf", "0003": "new: wolf"}).metrics["findings"]
    rows = run.export().set_index("id").loc[["0001", "0002", "0003"]]
    assert list(rows["keep"]) == [False, True, True] and list(rows["corrected_label"][1:]) == ["Wolf"] * 2
    assert "1 row as junk" in " ".join(findings) and run.metrics["found_wrong"] == 3


def test_a_sheet_of_another_run_or_of_rows_that_have_moved_is_refused(run, tmp_path):
    other = audit_labels(TABLE[1:].drop(columns="id"), "label", out=tmp_path / "other")
    with pytest.raises(InputError, match="sheet of another run"):
        other.review(answered(run))
    uncoded = (
        answered(run).drop(columns="question").assign(id=lambda sheet: sheet["id"].astype(int) % 499 + 1)
    )
    with pytest.raises(InputError, match="does not show that row"):
        other.review(uncoded)


def test_names_that_a_spreadsheet_would_merge(tmp_path, no_fitting):
    codes, ids = np.array(["250.1", "250.10", "401.9"]), [f"{row // 20}.{row % 20 + 1}" for row in range(500)]
    run = audit_labels(
        TABLE.assign(id=ids, label=codes[CLASSES]), "label", id="id", as_classes=True, out=tmp_path / "run"
    )
    sheet, path = run.queue, tmp_path / "back.csv"
    assert set(sheet["given_label"]) == {"[250.1]", "[250.10]", "401.9"}
    saved = sheet.assign(id=sheet["id"].astype(float), true_label=sheet["given_label"])
    for spoilt, cause in (
        (
            saved.assign(true_label=saved["true_label"].str.strip("[]").astype(float)),
            "'250.1' could be any of",
        ),
        (saved[["id", "true_label"]], "among the ids"),
    ):
        spoilt.to_csv(path, index=False)
        with pytest.raises(InputError, match=cause):
            run.review(path)
    saved.to_csv(path, index=False)
    assert (
        set(run.review(path).issues.query("reviewed")["id"]) == set(sheet["id"])
        and run.metrics["found_wrong"] == 0
    )


@pytest.mark.parametrize(
    "damage, cause",
    [
        (lambda line: line[:40], "cut short"),
        (lambda line: line.replace(b'"true_label"', b'"label"'), "'true_label' is missing"),
        (lambda line: line.replace(b'"x0": "', b'"x0": "zz'), "hex"),
        (lambda line: b"[" * 100_000, "not JSON"),
    ],
)
def test_a_damaged_line_is_named_and_the_rest_are_read(damage, cause, run, ifnoise):
    run.review(answered(run, 20))
    lines = (log := Path("run/reviews.jsonl")).read_bytes().splitlines()
    log.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join([*lines[:3], damage(lines[3]), b"", *lines[4:]]))
    (named,) = (line for line in ifnoise("review", "run", "--refit").splitlines() if "is damaged" in line)
    assert named.startswith("Line 4 of") and cause in named and run.metrics["reviewed"] == 19


def test_the_gate_passes_only_what_reviews_have_measured(run, capsys):
    def gate(share):
        status = main(["report", "run", "--fail-above", share, "--json"])
        return status, json.loads(capsys.readouterr().out)["gate"]

    assert gate("1") == (4, "not measured")
    low, high = run.review(answered(run)).metrics["wrong_share_interval"]
    assert [gate(str(share)) for share in (low - 0.01, (low + high) / 2, high)] == [
        (3, "failed"),
        (4, "not measured"),
        (0, "passed"),
    ]
    assert gate("100%")[0] == 0 and main(["report", "run", "--fail-above", "5"]) == 2


@pytest.mark.parametrize(
    "command",
    [
        (*TRAIN, "--overwrite"),
        ("review", "run", "--refit"),
        ("predict", "run", "data.csv", "--out", "new.csv"),
        ("methods",),
    ],
)
def test_json_is_all_that_standard_output_holds(command, run, capsys):
    assert main([*command, "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert 500 in (figures.get("rows"), figures.get("predictions")) or "tv-if" in figures["methods"]
