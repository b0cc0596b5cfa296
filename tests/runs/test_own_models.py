"""--predictions, check, compare and export, as a team with models of its own would use them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import softmax

from ifnoise_jax import InputError, audit_labels, compare_models, load_run
from ifnoise_jax.audit.review.session import Session
from tests.helpers import metrics_of

pytestmark = pytest.mark.usefixtures("no_fitting")
NAMES, COUNT = np.array(["cat", "dog", "owl"]), 600
LOTS = np.random.default_rng(0)
TRUTH = np.arange(COUNT) % 3
GIVEN = np.where(LOTS.random(COUNT) < 0.2, (TRUTH + 1) % 3, TRUTH)
IDS = [f"t{row}" for row in range(COUNT)]
TABLE = pd.DataFrame((4 * np.eye(3)[TRUTH] + LOTS.normal(size=(COUNT, 3))).round(3), columns=list("xyz"))
TABLE = TABLE.assign(id=IDS, label=NAMES[GIVEN])
TRUE_OF, WRONG = pd.Series(NAMES[TRUTH], IDS), pd.Series(GIVEN != TRUTH, IDS)


def model(target, margin):
    probs = softmax(2 * (margin * np.eye(3)[target] + LOTS.normal(size=(COUNT, 3))), axis=1)
    return pd.DataFrame(probs, columns=NAMES).assign(id=IDS)


GOOD, REPEATS_MISTAKES, RANDOM, LEAKED = model(TRUTH, 3), model(GIVEN, 2.6), model(TRUTH, 0), model(GIVEN, 9)


def found_first(run):
    ids = run.issues["id"]
    return WRONG[ids[: WRONG[ids].sum()]].mean()


def answered(run):
    return run.review(run.queue.assign(true_label=TRUE_OF[run.queue["id"]].to_numpy()))


def labels_only(out="run", **predictions):
    return audit_labels(TABLE[["id", "label"]], "label", id="id", predictions=predictions, out=out)


@pytest.fixture(autouse=True)
def files(ifnoise):
    for name, frame in {"data": TABLE, "a": GOOD, "b": REPEATS_MISTAKES}.items():
        frame.to_csv(f"{name}.csv", index=False)


def test_predictions_alone_rank_the_labels_and_random_ones_change_nothing():
    alone, both = labels_only("alone", a=GOOD), labels_only(a=GOOD, random=RANDOM)
    assert found_first(alone) > 0.9 and both.metrics["opinions"]["random"]["weight"] < 0.01
    np.testing.assert_allclose(alone.issues["error_probability"], both.issues["error_probability"], atol=0.01)
    opinions = answered(both).metrics["opinions"]
    assert opinions["a"]["agrees_with_reviews"] > 0.9 > 0.5 > opinions["random"]["agrees_with_reviews"]
    assert found_first(both) > 0.9


def test_predictions_trained_on_the_labels_are_named_and_clear_nothing():
    alone, both = labels_only("alone", leaked=LEAKED), labels_only(a=GOOD, leaked=LEAKED)
    assert alone.metrics["suspected_share"] is None and "No row looks" not in " ".join(
        alone.metrics["findings"]
    )
    assert "'leaked' agree with 100.0% of the labels. That is so many" in " ".join(both.metrics["findings"])
    assert both.metrics["flagged"] > 0.8 * WRONG.sum() and found_first(both) > 0.9


def test_a_bare_label_ranks_but_cannot_outvote_the_given_one():
    run = labels_only(a=GOOD[NAMES].idxmax(axis=1).to_numpy())
    assert found_first(run) > 0.8 and run.metrics["flagged"] == 0


def test_a_file_may_be_shuffled_short_and_as_predict_writes_it(ifnoise):
    other = GOOD.rename(columns=lambda name: name if name == "id" else f"probability_{name.upper()}")
    other.assign(probability_fox=0)[5:].sample(frac=1, random_state=0).to_csv(
        "mine.tsv", sep="\t", index=False
    )
    TABLE[["id", "label"]].to_csv("labels.csv", index=False)
    printed = ifnoise(
        "train", "labels.csv", "--label", "label", "--id", "id", "--predictions", "mine.tsv", "--out", "run"
    )
    assert (
        "'mine' has no prediction for 5 rows: 't0'" in printed
        and "'probability_fox', which is no class" in printed
    )
    assert found_first(load_run("run")) > 0.9


@pytest.mark.parametrize(
    "frame, message",
    [
        (GOOD.assign(cat=-1.5), "no probability; for logits"),
        (GOOD.assign(cat=0.9), "sum to"),
        (GOOD.drop(columns="owl"), "no column for the class 'owl'"),
        (GOOD.assign(id=range(COUNT)), "no id in"),
        (GOOD.assign(id="t1"), "'t1' is in a twice"),
        (GOOD.drop(columns="id")[1:], "599 lines for 600 rows"),
        (pd.DataFrame({"id": IDS, "guess": TRUTH}), "predicts none of the classes"),
    ],
)
def test_bad_predictions_are_named(frame, message):
    with pytest.raises(InputError, match=message):
        labels_only(a=frame)


def test_a_batch_is_judged_by_the_run_and_can_be_reviewed(ifnoise, refused):
    run = answered(audit_labels(TABLE[:400], "label", id="id", out="run"))
    TABLE[400:].to_csv("new.csv", index=False)
    printed = ifnoise("check", "run", "new.csv", "--out", "batch")
    batch = load_run("batch")
    assert run.metrics["estimated_wrong_share"] and batch.metrics["estimated_wrong_share"] is None
    assert found_first(batch) > 0.9 and "unlike" not in printed and Path("batch/new_checked.csv").exists()
    low, high = answered(batch).metrics["wrong_share_interval"]
    assert low <= WRONG[400:].mean() <= high and len(batch.export()) == 200
    assert "holds none" in refused("predict", "batch", "new.csv", "--out", "said.csv")
    assert "not the run" in refused("check", "run", "new.csv", "--out", "run", "--overwrite")


def test_what_is_new_in_a_batch_is_said():
    votes = TABLE.assign(other=NAMES[TRUTH], third=NAMES[TRUTH])
    run = audit_labels(votes[:400].drop(columns="third"), ["label", "other"], id="id", out="run")
    new = votes[400:].assign(x=TABLE["x"][400:] + 6)
    new.loc[400, ["label", "third"]] = "fox"
    batch = run.check(new, label=["label", "third"], out="batch")
    said = " ".join(batch.metrics["findings"])
    assert "no class 'fox'" in said and "usual one: 'third'" in said and "unlike the run's rows" in said
    assert batch.issues.set_index("id")["suggested_label"]["t400"] == "fox"


def test_compare_names_no_winner_until_reviews_show_the_true_one(ifnoise):
    printed = ifnoise(
        "compare",
        "data.csv",
        "--id",
        "id",
        "--label",
        "label",
        "--predictions",
        "a.csv",
        "b.csv",
        "--out",
        "run",
    )
    before, run = metrics_of("run"), load_run("run")
    assert before["accuracy_by_given_labels"]["b"] > before["accuracy_by_given_labels"]["a"]
    assert before["gaps"] is before["winner"] is None and "is unknown" in printed
    assert not any(run.queue["suggested_label"]) and "x" in run.queue
    assert Session(Path("run"), "ann", dict).next_question("page", [])["question"]["suggested"] is None
    after = answered(run).metrics
    right = {
        name: np.mean(each[NAMES].idxmax(axis=1) == NAMES[TRUTH])
        for name, each in (("a", GOOD), ("b", REPEATS_MISTAKES))
    }
    assert (
        after["winner"] == "a"
        and after["gaps"]["a - b"][1] < right["a"] - right["b"] < after["gaps"]["a - b"][2]
    )
    assert all(after["accuracy"][name][1] <= right[name] <= after["accuracy"][name][2] for name in right)
    ifnoise("report", "run")
    assert "is better:" in Path("run/report.html").read_text()


def test_an_audits_sample_measures_a_comparison_too():
    answered(labels_only("audit", a=GOOD))
    run = compare_models(TABLE[["id", "label"]], "label", id="id", predictions={"a": GOOD}, reviews="audit")
    _, low, high = run.metrics["accuracy"]["a"]
    assert run.metrics["sampled"] == 100 and low < np.mean(GOOD[NAMES].to_numpy().argmax(1) == TRUTH) < high
    assert answered(run).metrics["sampled"] > 150


def test_a_run_of_predictions_alone_checks_a_batch_by_its_predictions():
    run, batch = labels_only(a=GOOD), TABLE[["id", "label"]][:300]
    with pytest.raises(InputError, match="give them for the batch too"):
        run.check(batch)
    assert found_first(run.check(batch, predictions={"a": GOOD})) > 0.9


def test_compare_takes_arrays_one_model_or_two_alike_and_refuses_missing_rows():
    truth, probs = dict(zip(map(str, range(1, COUNT + 1)), TRUTH, strict=True)), GOOD[NAMES].to_numpy()
    for name, predictions in {
        "The accuracy of": {"a": probs},
        "Neither": {"a": probs, "b": probs.argmax(1)},
    }.items():
        run = compare_models(GIVEN, predictions=predictions, out=name)
        assert name in run.review({each: truth[each] for each in run.queue["id"]}).metrics["verdict"]
    with pytest.raises(InputError, match="no prediction for 1 row .'t0'"):
        compare_models(TABLE, "label", id="id", predictions={"a": GOOD[1:]})


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet", ".xlsx"])
def test_the_export_keeps_the_rows_and_lets_a_review_win(suffix, ifnoise, refused):
    TABLE.assign(weight="007").to_csv("data.csv", index=False)
    run = audit_labels("data.csv", "label", id="id", out="run").review({"t0": "owl"})
    assert "ours is 'weight_2'" in ifnoise("export", "run", "--out", f"out{suffix}", "--soft")
    readers = {
        ".csv": pd.read_csv,
        ".jsonl": lambda path: pd.read_json(path, lines=True),
        ".parquet": pd.read_parquet,
    }
    rows = readers.get(suffix, pd.read_excel)(f"out{suffix}")
    pd.testing.assert_frame_equal(rows[TABLE.columns], TABLE)
    assert rows.loc[0, ["corrected_label", "weight_2", "keep", "probability_owl"]].tolist() == [
        "owl",
        1,
        True,
        1,
    ]
    assert np.mean(rows["corrected_label"] == NAMES[TRUTH]) > 0.95 and set(run.export()["weight"]) == {"007"}
    assert "not the data itself" in refused("export", "run", "--out", "data.csv", "--overwrite")


def test_votes_are_exported_as_one_line_an_example():
    lines = pd.concat([TABLE.assign(who="ann"), TABLE.assign(who="bob", label=NAMES[TRUTH])])
    rows = audit_labels(lines, "label", id="id", annotator="who", out="run").export()
    assert (
        list(rows) == [*"xyz", "id", "given_label", "corrected_label", "changed_by", "weight", "keep"]
        and len(rows) == COUNT
    )


def test_a_folder_of_images_is_exported_as_a_list_and_checked(ifnoise):
    for row in range(40):
        (folder := Path("photos", NAMES[row % 2])).mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 200 * (row % 2) + row).save(folder / f"{row}.png")
    ifnoise(
        "train",
        "photos",
        "--pixels",
        "--image-size",
        8,
        "--method",
        "ce",
        "--model",
        "linear",
        "--epochs",
        2,
        "--out",
        "run",
    )
    ifnoise("export", "run", "--out", "lists/clean.csv")
    rows = pd.read_csv("lists/clean.csv")
    assert len(rows) == 40 and all(Path("lists", name).is_file() for name in rows["image"])
    ifnoise("check", "run", "photos", "--out", "batch")
    assert metrics_of("batch")["rows"] == 40


@pytest.mark.parametrize("is_short", [False, True])
def test_suspects_go_to_label_studio_and_come_back_as_answers(is_short, ifnoise):
    run = audit_labels(TABLE, "label", id="id", out="run")
    assert '<Choice value="owl"/>' in ifnoise("export", "run", "--out", "tasks.json", "--label-studio")
    tasks, export = json.loads(Path("tasks.json").read_text()), []
    for number, task in enumerate(tasks):
        label = TRUE_OF[task["data"]["ifnoise_id"]]
        full = {
            "annotations": [
                {"completed_by": 7, "result": [{"from_name": "true_label", "value": {"choices": [label]}}]}
            ]
        }
        short = task["data"] | {"true_label": label, "annotator": 7, "annotation_id": number, "lead_time": 1}
        export.append({"id": number} | (short if is_short else task | full))
    Path("export.json").write_text(json.dumps(export))
    metrics = run.review("export.json").metrics
    assert metrics["reviewed"] == len(tasks) > 80 and metrics["reviewers"]["names"] == ["7"]
    assert metrics["found_wrong"] > 0.9 * len(tasks) and metrics["estimated_wrong_share"] is None
