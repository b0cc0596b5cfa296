"""Answers add up: in any lots and order, across batches, and as the classes change."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from ifnoise_jax import audit_labels, compare_models, load_run
from ifnoise_jax.audit.review.answers import UNANSWERED
from ifnoise_jax.audit.review.session import Session
from ifnoise_jax.cli import main
from tests.helpers import blobs, flipped

NAMES = np.array(["art", "food", "sport"])
FEATURES, CLASSES = blobs(1200)
TRUTH = pd.Series(NAMES[CLASSES], [f"r{row}" for row in range(1200)])
GIVEN = np.r_[flipped(CLASSES[:400], 0.1), flipped(CLASSES[400:800], 0.2), flipped(CLASSES[800:], 0.4)]
TABLE = pd.DataFrame(FEATURES).round(3).add_prefix("x").assign(id=TRUTH.index, label=NAMES[GIVEN])
WEEKS = [TABLE[start : start + 400] for start in (0, 400, 800)]


def reviewed(run, truth=TRUTH):
    queue = run.queue
    return run.review(queue.assign(true_label=queue["id"].map(truth)), reviewer="Al")


def wrong_share(rows):
    return np.mean(rows["label"] != rows["id"].map(TRUTH))


class Team(RuleBasedStateMachine):
    """Al works on the page, and Bo on sheets. `said` is what each has said of each row, as they remember."""

    def __init__(self, first):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.run = load_run(shutil.copytree(first, Path(self.scratch.name, "run")))
        self.page = Session(self.run.folder, "Al", dict)
        self.said, self.last, self.sheet, self.sample, self.keys = {}, None, None, set(), 0

    def teardown(self):
        self.scratch.cleanup()

    def give(self, row, label, **more):
        self.keys += 1
        answer = {"key": f"k{self.keys}", "row": row, "label": int(label), **more}
        for _ in range(2):  # as after a lost reply
            self.page.record([answer])
        return answer["key"]

    @rule(count=st.integers(1, 25))
    def answer_on_the_page(self, count):
        for _ in range(count):
            if question := self.page.next_question("tab", [])["question"]:
                row = question["row"]
                self.last = row, self.give(row, CLASSES[row], round=question["round"])
                self.said[self.last[1]] = row

    @precondition(lambda self: self.last)
    @rule()
    def undo(self):
        row, key = self.last
        self.give(row, UNANSWERED, replaces=[key])
        del self.said[key]
        self.last = None

    @precondition(lambda self: self.last)
    @rule()
    def slip_and_correct(self):
        row, key = self.last
        slip = self.give(row, (CLASSES[row] + 1) % 3, replaces=[key])
        self.last = row, self.give(row, CLASSES[row], replaces=[slip])
        self.said[self.last[1]] = self.said.pop(key)

    @precondition(lambda self: len(self.run.queue))
    @rule(count=st.integers(1, 100), is_careless=st.booleans())
    def hand_in_a_sheet(self, count, is_careless):
        queue = self.run.queue
        self.sheet = queue.assign(true_label=queue["id"][:count].map(TRUTH)).fillna("")
        if is_careless:
            self.run.review(self.sheet.replace({"true_label": {"art": "food"}}), reviewer="Bo")
        self.said |= {name: int(name[1:]) for name in queue["id"][:count]}
        self.hand_it_in_again()

    @precondition(lambda self: self.sheet is not None)
    @rule()
    def hand_it_in_again(self):
        self.run.review(self.sheet, reviewer="Bo")
        self.check_the_figures()

    @precondition(lambda self: self.last)
    @rule()
    def disagree_and_decide(self):
        row, _ = self.last
        self.keys += 1
        self.run.review({f"r{row}": NAMES[(CLASSES[row] + 1) % 3]}, reviewer=f"Guest {self.keys}")
        assert list(self.run.conflicts["id"]) == [f"r{row}"]
        self.run.review(self.run.conflicts.assign(true_label=NAMES[CLASSES[row]]), reviewer="Cy")
        self.last = None
        self.check_the_figures()

    @rule()
    def refit(self):
        assert main(["review", str(self.run.folder), "--refit"]) == 0
        self.check_the_figures()

    def check_the_figures(self):
        metrics, rows = self.run.metrics, sorted({*self.said.values()})
        assert metrics["sampled"] <= metrics["reviewed"] == len(rows) and not metrics["disputed"]
        if interval := metrics["wrong_share_interval"]:
            found, (fewest, most) = metrics["found_wrong"], metrics["wrong_left_interval"]
            assert (
                found == np.sum(GIVEN[rows] != CLASSES[rows]) and 0 <= fewest <= metrics["wrong_left"] <= most
            )
            assert [found + fewest, found + most] == [round(400 * each) for each in interval]
        if scores := metrics.get("scores"):
            gap, low, high = metrics["gaps"]["a - b"]
            assert low <= gap <= high and scores["a"][0] - scores["b"][0] == pytest.approx(gap, abs=0.05)
            assert metrics["winner"] == ("a" if low > 0 else "b" if high < 0 else None)

    @invariant()
    def no_answer_is_lost_and_the_sample_only_grows(self):
        answers, rows = self.page.answers(), sorted({*self.said.values()})
        assert answers.reviewed.tolist() == rows and (answers.true_label[rows] == CLASSES[rows]).all()
        turns = [(each.row, each.reviewer, each.asked_in) for each in answers]
        assert len(set(turns)) == len(turns)
        before, self.sample = self.sample, set(np.flatnonzero(answers.sample.is_sampled))
        assert before <= self.sample


@pytest.mark.parametrize("examples", [2, pytest.param(8, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", ["audit", "comparison"])
def test_a_teams_answers_in_any_lots_and_order(kind, examples, tmp_path, no_fitting):
    models = {name: NAMES[flipped(CLASSES[:400], share, 5)] for name, share in (("a", 0.1), ("b", 0.3))}
    if kind == "audit":
        audit_labels(WEEKS[0], "label", id="id", out=tmp_path)
    else:
        compare_models(WEEKS[0], "label", id="id", predictions=models, out=tmp_path)
    limits = settings(max_examples=examples, stateful_step_count=14, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Team(tmp_path), settings=limits)


@pytest.mark.parametrize("is_chained", [False, True])
def test_three_weeks_measure_each_week_and_the_whole(is_chained, ifnoise, no_fitting):
    files = [f"week{number}.csv" for number in (1, 2, 3)]
    for number, (path, rows) in enumerate(zip(files, WEEKS, strict=True)):
        rows.to_csv(path, index=False)
        if is_chained and number:
            ifnoise("check", "run0", path, "--out", f"run{number}")
        else:
            ifnoise("train", path, "--label", "label", "--id", "id", "--out", f"run{number}")
        reviewed(load_run(f"run{number}"))
    earlier = ["run1", "run2"] if is_chained else ["run0", "run1", "--reviews", "run2"]
    ifnoise("train", *files, "--label", "label", "--id", "id", "--out", "all", "--reviews", *earlier)
    metrics = load_run("all").metrics
    low, high = metrics["wrong_share_interval"]
    assert metrics["reviewed"] == metrics["sampled"] == 300 and low < wrong_share(TABLE) < high < low + 0.1
    for week, rows in zip(metrics["batches"].values(), WEEKS, strict=True):
        assert week["sampled"] == 100 and week["wrong_share"][1] < wrong_share(rows) < week["wrong_share"][2]


def test_answers_follow_classes_that_are_renamed_and_merged(tmp_path, no_fitting):
    first = reviewed(audit_labels(WEEKS[1], "label", id="id", out=tmp_path / "first"))
    mapping = {"art": "culture", "food": "culture"}
    run = audit_labels(WEEKS[1], "label", id="id", reviews=first.folder, rename=mapping, out=tmp_path / "new")
    rows = run.issues.query("reviewed")
    assert run.classes == ["culture", "sport"] and run.metrics["sampled"] == 100
    assert list(rows["suggested_label"]) == list(rows["id"].map(TRUTH).replace(mapping))


def test_answers_on_a_class_that_was_split_are_asked_again(tmp_path, no_fitting):
    first = reviewed(audit_labels(WEEKS[1], "label", id="id", out=tmp_path / "first"))
    stale = {name for name in first.issues.query("reviewed")["id"] if TRUTH[name] == "sport"}
    split = WEEKS[1]["label"].mask((WEEKS[1]["label"] == "sport") & (WEEKS[1]["x5"] > 0), "football")
    run = audit_labels(
        WEEKS[1].assign(label=split), "label", id="id", reviews=first.folder, out=tmp_path / "new"
    )
    assert stale <= set(run.queue["id"]) and run.metrics["reviewed"] == 100 - len(stale)
    assert "has been split from 'sport'" in " ".join(run.metrics["findings"])
