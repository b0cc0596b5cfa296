"""Runs as each format first wrote them. They are never regenerated: each later release must open them."""

import json
import pickle
import shutil
from pathlib import Path

import flax
import numpy as np
import pandas as pd
import pytest

from ifnoise_jax import load_dataset, load_model, load_run, make_correction
from ifnoise_jax.models import hub
from tests.helpers import metrics_of, read_rows, run_python

STORED = Path(__file__).parent / "format1"
UNFINISHED = (
    "train digits --noise symm:0.2 --method tv-if --model linear --epochs 8 --batch-size 32 --warm-up 0.25 "
    "--gamma 2 --prior 300 --memory 0.2 --forward-share 0.2"
)


@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_a_network_gives_the_logits_that_it_gave(name):
    logits = load_model(STORED / name).logits(load_dataset("digits").test_inputs[:8])
    np.testing.assert_allclose(logits, np.loadtxt(STORED / f"{name}_logits.txt"), atol=1e-3)


def test_a_tables_run_predicts_what_it_did(ifnoise):
    ifnoise("predict", STORED / "table", STORED / "table.csv", "--out", "predicted.csv")
    for now, then in zip(read_rows("predicted.csv"), read_rows(STORED / "table_predicted.csv"), strict=True):
        assert (now["id"], now["predicted_label"]) == (then["id"], then["predicted_label"])
        assert float(now["confidence"]) == pytest.approx(float(then["confidence"]), abs=1e-3)


def test_an_unfinished_run_resumes(ifnoise):
    shutil.copytree(STORED / "unfinished", "run")
    ifnoise(*UNFINISHED.split(), "--out", "run", "--resume")
    assert metrics_of("run")["resumed_from_step"] == 152 and metrics_of("run")["test_accuracy"] > 0.8


def test_a_pickled_classifier_predicts_what_it_did():
    classifier = pickle.loads((STORED / "classifier.pickle").read_bytes())
    np.testing.assert_allclose(
        classifier.predict_proba(pd.read_csv(STORED / "classifier_rows.csv")),
        np.loadtxt(STORED / "classifier_probabilities.txt"),
        atol=1e-3,
    )


def test_a_reviewed_run_of_format_2_predicts_what_it_did_and_takes_more_reviews(ifnoise):
    shutil.copytree(STORED.with_name("format2"), "stored")
    ifnoise("predict", "stored/table", "stored/table.csv", "--out", "predicted.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv("predicted.csv"), pd.read_csv("stored/table_predicted.csv"), atol=1e-3
    )
    run = load_run("stored/table")
    before, log = (
        run.issues.query("reviewed").set_index("id")["suggested_label"],
        Path("stored/table/reviews.jsonl").read_bytes(),
    )
    interval = run.metrics["wrong_share_interval"]
    assert run.metrics["reviewed"] == len(before) == 30 and run.annotators["accuracy"].isna().all()
    ifnoise("review", "stored/table", "--refit")
    assert dict(run.issues.query("reviewed").set_index("id")["suggested_label"]) == dict(before)
    assert (
        run.metrics["wrong_share_interval"] == pytest.approx(interval, abs=0.03)  # its upper end was too low
        and run.metrics["unused_answers"] == 0
    )
    assert Path("stored/table/reviews.jsonl").read_bytes().startswith(log)
    assert run.review(run.queue.head(5).assign(true_label="bug")).metrics["reviewed"] == 35


@pytest.mark.parametrize(
    "place", [("--out", "stored/table", "--overwrite"), ("--out", "new", "--reviews", "stored/table")]
)
def test_answers_of_format_2_follow_their_rows_into_a_renumbered_table(place, ifnoise, no_fitting):
    shutil.copytree(STORED.with_name("format2"), "stored")
    flags, table = (
        json.loads(Path("stored/table/config.json").read_text()),
        pd.read_csv("stored/table.csv", dtype=str),
    )
    before = load_run("stored/table").issues.query("reviewed").set_index("id")["suggested_label"]
    renamed = dict(zip(table[flags["id"]], table[flags["id"]][::-1], strict=True))
    table.assign(**{flags["id"]: renamed.values()}).to_csv("edited.csv", index=False)
    ifnoise(
        "train", "edited.csv", "--label", *flags["label"], "--id", flags["id"], "--encoder", "none", *place
    )
    after = load_run(place[1]).issues.query("reviewed").set_index("id")["suggested_label"]
    assert dict(after) == dict(before.rename(renamed)) and metrics_of(place[1])["wrong_share_interval"]


def test_an_unreviewed_estimate_of_an_earlier_release_is_shown_as_a_suspicion():
    stored, metrics = metrics_of(STORED / "table"), load_run(STORED / "table").metrics
    assert (
        metrics["estimated_wrong_share"] is None
        and metrics["suspected_share"] == stored["estimated_wrong_share"] > 0
    )


@pytest.mark.parametrize("version", [2, 3, 4])
def test_a_later_pickled_classifier_predicts_what_it_did(version):
    folder = STORED.with_name(f"format{version}")
    classifier = pickle.loads((folder / "classifier.pickle").read_bytes())
    classifier = pickle.loads(pickle.dumps(classifier))
    found = classifier.predict_proba(pd.read_csv(STORED / "classifier_rows.csv"))
    np.testing.assert_allclose(found, np.loadtxt(folder / "classifier_probabilities.txt"), atol=1e-3)


def test_runs_of_format_3_predict_export_and_compare_as_they_did(ifnoise):
    shutil.copytree(STORED.with_name("format3"), "stored")
    table = STORED.with_name("format2") / "table.csv"
    ifnoise("predict", "stored/table", table, "--out", "predicted.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv("predicted.csv"), pd.read_csv("stored/table_predicted.csv"), atol=1e-3
    )
    ifnoise("export", "stored/table", "--changes", "all", "--out", "exported.csv")
    before = pd.read_csv("stored/table_exported.csv")
    pd.testing.assert_frame_equal(pd.read_csv("exported.csv")[list(before)], before, atol=0.05)
    assert load_run("stored/table").check(table, out="batch").metrics["rows"] == len(read_rows(table))
    for name, figure in (("table", "reviewed"), ("compared", "winner")):
        before = metrics_of(f"stored/{name}")[figure]
        ifnoise("review", f"stored/{name}", "--refit")
        assert metrics_of(f"stored/{name}")[figure] == before and before


@pytest.mark.parametrize(("task", "data"), [("tags", "tags.csv"), ("tokens", "tokens.conll")])
def test_tags_and_tokens_of_format_3_predict_as_they_did_and_keep_their_answers(task, data, ifnoise):
    shutil.copytree((folder := STORED.with_name("format3")) / task, "run")
    run = load_run("run")
    assert list(run.predict(folder / data)) == json.loads((folder / f"{task}_predicted.json").read_text())
    before = run.export().query("weight == 1")
    ifnoise("review", "run", "--refit")
    pd.testing.assert_frame_equal(run.export().query("weight == 1"), before)
    assert run.metrics["reviewed"] == len(before) == 12 and run.metrics["wrong_share_interval"]


@pytest.mark.parametrize(
    "task, data",
    [("table", "format2/table.csv"), ("tags", "format3/tags.csv"), ("tokens", "format3/tokens.conll")],
)
def test_runs_of_format_4_predict_as_they_did_and_keep_their_answers(task, data, ifnoise):
    shutil.copytree((folder := STORED.with_name("format4")) / task, "run")
    run, wanted = load_run("run"), json.loads((folder / f"{task}.json").read_text())
    assert list(run.predict(STORED.parent / data)) == wanted["predicted"]
    assert run.export()["changed_by"].tolist() == wanted["changed_by"]
    ifnoise("review", "run", "--refit")
    assert run.metrics["reviewed"] == 12


def test_verdicts_of_format_4_open_for_review(ifnoise):
    shutil.copytree(STORED.with_name("format4") / "verdicts", "run")
    assert "Drew 60 of the 60 rows" in ifnoise("review", "run", "--sheets", 1)


def test_predicting_for_a_table_waits_for_no_compiler(tmp_path):
    folder, out = STORED.with_name("format2"), tmp_path / "predicted.csv"
    program = "import sys; from ifnoise_jax.cli import main; main(sys.argv[1:]); print('jax' in sys.modules)"
    printed = run_python("-c", program, "predict", folder / "table", folder / "table.csv", "--out", out)
    assert printed.split()[-1] == "False" and len(read_rows(out)) == len(read_rows(folder / "table.csv"))


def test_the_old_modules_exist_only_once_an_old_pickle_is_opened():
    program = "import sys, ifnoise_jax; print(*(name for name in sys.modules if 'ifnoise_jax.' in name))"
    assert sorted(run_python("-c", program).split()) == [
        "ifnoise_jax.support",
        "ifnoise_jax.support.old_pickles",
    ]


@pytest.mark.parametrize("name", ["ratings", "pairs", "tuned"])
def test_ratings_pairs_and_a_fine_tuned_run_of_format_4_open_whole(name, ifnoise, monkeypatch):
    folder = STORED.with_name("format4")
    encoder = {path.name: path for path in (folder / "encoder").iterdir()}
    monkeypatch.setattr(hub, "_download", lambda name, file, revision: encoder.get(file))
    run, wanted = (
        load_run(shutil.copytree(folder / name, "run")),
        json.loads((folder / f"{name}.json").read_text()),
    )
    np.testing.assert_allclose(run.predict_proba(folder / f"{name}.csv"), wanted.pop("outputs"), atol=2e-3)
    ifnoise("review", "run", "--refit")
    assert len(run.export()) == 60 and all(
        run.metrics[key] == pytest.approx(each, abs=0.02) for key, each in wanted.items()
    )


def test_a_state_of_the_numbers_head_of_format_4_opens():
    saved = flax.serialization.msgpack_restore((STORED.with_name("format4") / "numbers.msgpack").read_bytes())
    state = make_correction(head="numbers").restore(saved)
    assert (state.step, state.deviation) == (20, pytest.approx(0.883, abs=1e-3))
