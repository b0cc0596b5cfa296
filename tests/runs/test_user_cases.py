"""What people really bring, through the command line."""

import collections
import contextlib
import io
from pathlib import Path

import numpy as np
import pytest

from ifnoise_jax.audit.store.state import load_state
from tests.helpers import (
    blobs,
    column,
    feature_columns,
    flipped,
    metrics_of,
    read_rows,
    run_python,
    write_table,
)

FEATURES, TRUTH = blobs()
GIVEN = flipped(TRUTH, 0.15)
ANIMALS = np.array(["cat", "dog", "fox"])


@pytest.fixture
def audit(ifnoise):
    """Trains on a table, and returns its checked sheet's rows and what was printed."""

    def run(labels, *flags, features=FEATURES, out="run", **columns):
        write_table("data.csv", {**feature_columns(features), "label": labels, **columns})
        printed = ifnoise("train", "data.csv", "--label", "label", "--out", out, *flags)
        return read_rows(Path(out, "data_checked.csv")), printed

    return run


def flags(rows):
    return np.array(column(rows, "flagged")) == "true"


def predictions(ifnoise, columns, run="run"):
    ifnoise("predict", run, write_table("new.csv", columns), "--out", "predicted.csv", "--overwrite")
    return read_rows("predicted.csv")


def test_wrong_labels_are_ranked_first_and_their_probabilities_add_up(audit):
    rows, _ = audit(ANIMALS[GIVEN], "--truth", "truth", truth=ANIMALS[TRUTH])
    ranked, wrong = read_rows("run/label_issues.csv"), GIVEN != TRUTH
    assert list(ranked[0])[:5] == ["id", "given_label", "suggested_label", "error_probability", "flagged"]
    probabilities = np.array(column(ranked, "error_probability"), float)
    assert (np.diff(probabilities) <= 0).all() and ((probabilities > 0.5) == flags(ranked)).all()
    assert sorted(map(int, column(ranked, "id"))) == list(range(1, 241))
    assert np.sum(flags(rows) != wrong) <= 2
    credence = load_state(Path("run")).beliefs.credence.mean()  # 240 rows leave the floor in some doubt
    assert credence > 0.8 and probabilities.sum() == pytest.approx(credence * wrong.sum(), rel=0.05)
    assert np.mean(column(rows, "suggested_label") == ANIMALS[TRUTH]) > 0.98
    assert metrics_of("run")["average_precision"] > 0.98 and metrics_of("run")["transition_error"] < 0.03


def test_class_names_stay_as_typed(audit, ifnoise, no_fitting):
    names, (features, truth) = ["cat", "Dog", "猫", "NA", "007"], blobs(classes=5)
    rows, _ = audit(
        np.array(names)[truth], "--id", "ref", features=features, ref=[f"{row:04}" for row in range(240)]
    )
    matrix = read_rows("run/transition_matrix.csv")
    assert set(column(rows, "given_label")) == set(column(matrix, "true_class")) == set(names)
    assert "0007" in column(read_rows("run/label_issues.csv"), "id")
    assert set(column(predictions(ifnoise, feature_columns(features)), "predicted_label")) == set(names)
    assert all(name in Path("run/report.html").read_text("utf-8") for name in names)


def test_a_terminal_that_cannot_show_a_name_gets_it_escaped(audit, no_fitting):
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    with contextlib.redirect_stdout(terminal):
        rows, _ = audit(ANIMALS[GIVEN], catégorie=["猫"] * len(GIVEN))
    assert rb"cat\xe9gorie" in terminal.buffer.getvalue()
    assert set(column(rows, "catégorie")) == {"猫"}


def test_labels_1_2_and_26_are_three_classes(audit, no_fitting):
    audit(np.array([1, 26, 2])[GIVEN])
    assert column(read_rows("run/transition_matrix.csv"), "true_class") == ["1", "2", "26"]


def test_spellings_are_merged_aloud(audit, no_fitting):
    labels = ["One", "two", "three", "ONE ", *np.array(["one", "two", "three"])[TRUTH[4:]]]
    rows, printed = audit(labels)
    assert set(column(rows, "given_label")) == {"one", "two", "three"}
    assert "Merged the spellings 'one', 'One', 'ONE '" in printed


def test_blank_labels_are_counted_and_get_a_suggestion(audit):
    rows, printed = audit([""] * 30 + list(ANIMALS[GIVEN[30:]]))
    assert "blank label: 30" in printed and not flags(rows[:30]).any()
    assert column(rows[:30], "given_label") == [""] * 30
    assert column(rows[:30], "suggested_label") == list(ANIMALS[TRUTH[:30]])


def test_a_class_of_one_is_named(audit):
    features, truth = blobs(201, classes=2)
    rows, printed = audit([*ANIMALS[truth[:200]], "yak"], features=features)
    assert "Too small to judge" in printed and "'yak'" in printed and not flags(rows).any()


@pytest.mark.slow
@pytest.mark.parametrize("gap", [2.5, 5])
def test_a_rare_class_is_predicted_and_not_flagged_away(audit, ifnoise, gap):
    features, truth = blobs(4000, classes=2, gap=gap)
    kept = (truth == 0) | (np.arange(4000) < 40)
    rows, _ = audit(ANIMALS[truth[kept]], features=features[kept])
    assert flags(rows).sum() <= 2
    assert (
        column(predictions(ifnoise, feature_columns(features[~kept])), "predicted_label").count("dog") > 990
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("gap, seed", [(1.5, 0), (2, 1), (3, 2)])
def test_right_labels_are_left_alone_even_where_classes_overlap(audit, gap, seed):
    from sklearn.linear_model import LogisticRegressionCV

    (features, truth), (new, new_truth) = blobs(500, gap=gap, seed=seed), blobs(3000, gap=gap, seed=9)
    write_table("test.csv", {**feature_columns(new), "label": new_truth})
    rows, _ = audit(truth, "--test", "test.csv", features=features)
    assert flags(rows).mean() < 0.01
    assert (
        metrics_of("run")["test_accuracy"]
        > LogisticRegressionCV().fit(features, truth).score(new, new_truth) - 0.01
    )


@pytest.mark.parametrize("seed", range(3))
def test_random_labels_get_a_statement_and_no_list(audit, seed):
    rows, printed = audit(np.random.default_rng(seed).choice(ANIMALS, 240))
    page = Path("run/report.html").read_text("utf-8")
    assert "features do not predict the labels" in printed and "features do not predict the labels" in page
    assert not flags(rows).any() and "likeliest errors" not in page


def test_mostly_swapped_classes_get_the_assumption(audit):
    features, truth = blobs(classes=2)
    given = flipped(truth, 0.65)
    rows, _ = audit(given, features=features)
    # The classes are learnt the wrong way round, so it is the right labels that are flagged.
    assert np.mean(flags(rows) == (given == truth)) > 0.95
    assert "commonest label is its own" in Path("run/report.html").read_text("utf-8")


def mixed_columns():
    generator = np.random.default_rng(0)
    words = np.array(["purrs softly", "barks loudly", "hunts alone"])
    return {
        "ticket": [f"T-{row}" for row in range(240)],
        "number": np.argsort(np.argsort(TRUTH, kind="stable")),  # counts the rows in order of class
        "weight": [f"{value:.2f}" if row % 7 else "" for row, value in enumerate(FEATURES[:, 0])],
        "colour": generator.choice(["red", "Grey", "grey "], 240),
        "farm": ["north"] * 240,
        "born": [f"2024-{month:02}-15" for month in generator.integers(1, 13, 240)],
        "note": [f"it {words[label]} on day {row}" for row, label in enumerate(TRUTH)],
    }


def test_mixed_columns_are_used_as_they_are_and_again_in_prediction(ifnoise, refused):
    columns = mixed_columns()
    write_table("data.csv", {**columns, "label": ANIMALS[GIVEN]})
    printed = ifnoise("train", "data.csv", "--label", "label", "--out", "run")
    for line in (
        "'ticket', 'number': left out: looks like an id",
        "'weight': numbers, 35 gaps",
        "'colour': 2 categories",
        "'farm': left out: the same in every row",
        "'born': dates",
        "'note': text",
    ):
        assert line in printed
    predicted = predictions(ifnoise, columns)
    assert list(predicted[0]) == ["id", "predicted_label", "confidence"]
    assert column(predicted, "predicted_label") == list(ANIMALS[TRUTH])
    assert predictions(ifnoise, dict(reversed(columns.items()))) == predicted
    assert column(predictions(ifnoise, {**columns, "colour": ["blue"] * 240}), "predicted_label") == list(
        ANIMALS[TRUTH]
    )
    del columns["weight"]
    assert "no column 'weight'" in refused(
        "predict", "run", write_table("new.csv", columns), "--out", "other.csv"
    )
    assert "exists" in refused("predict", "run", "data.csv", "--out", "predicted.csv")


def test_formulas_and_scripts_stay_text(audit, no_fitting):
    names = np.array(["=SUM(A1)", "<script>alert(1)</script>", "-1", "+1"])
    features, truth = blobs(classes=4)
    rows, _ = audit(
        names[flipped(truth)], "--id", "ref", features=features, ref=[f"@{row}" for row in range(240)]
    )
    escaped = {"'=SUM(A1)", *names[1:]}
    assert (
        set(column(rows, "label")) == set(column(read_rows("run/label_issues.csv"), "given_label")) == escaped
    )
    assert set(column(read_rows("run/transition_matrix.csv"), "true_class")) == escaped
    assert rows[0]["ref"] == "'@0" and "<script>" not in Path("run/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "labels, message",
    [
        (["cat", "dog", "cat;dog"] * 80, "several labels in one cell ('cat;dog')"),
        (FEATURES[:, 0], "a continuous target"),
        ([""] * 240, "0 labels for 240 rows"),
        (["cat"] * 240, "but holds 1"),
    ],
)
def test_labels_that_are_not_classes_are_refused(refused, labels, message):
    write_table("data.csv", {**feature_columns(FEATURES), "label": labels})
    assert message in refused("train", "data.csv", "--label", "label")


def test_three_annotators_half_blank(ifnoise):
    blank = np.random.default_rng(0).random((3, 240)) < 0.5
    votes = {
        f"a{index}": np.where(blank[index], "", ANIMALS[flipped(TRUTH, 0.2, index + 1)]) for index in range(3)
    }
    write_table("data.csv", {**feature_columns(FEATURES), **votes})
    assert "'a0', 'a1', 'a2': label" in ifnoise("train", "data.csv", "--label", *votes, "--out", "run")
    rows = read_rows("run/data_checked.csv")
    assert column(rows, "given_label").count("") == blank.all(0).sum()
    assert np.mean(column(rows, "suggested_label") == ANIMALS[TRUTH]) > 0.98
    assert len(predictions(ifnoise, feature_columns(FEATURES))) == 240


def outputs(run):
    timed = ("metrics.json", "files.json")  # the second holds the first's digest
    return {path.name: path.read_bytes() for path in Path(run).iterdir() if path.name not in timed}


def test_the_test_set_and_the_truth_only_score(audit):
    new, new_truth = blobs(seed=5)
    for out, order in (("run", np.arange(240)), ("shuffled", np.random.default_rng(0).permutation(240))):
        write_table("test.csv", {**feature_columns(new), "label": new_truth[order]})
        audit(GIVEN, "--test", "test.csv", "--truth", "truth", out=out, truth=TRUTH[order])
    assert metrics_of("run")["test_accuracy"] > 0.98 and metrics_of("shuffled")["test_accuracy"] < 0.5
    for name in ("model.safetensors", "label_issues.csv", "transition_matrix.csv"):
        assert outputs("run")[name] == outputs("shuffled")[name]


def test_the_same_command_twice_writes_the_same_files(audit, refused, monkeypatch):
    Path("here").mkdir()
    monkeypatch.chdir("here")
    audit(GIVEN, out="../runs/a")
    first, metrics = outputs("../runs/a"), metrics_of("../runs/a")
    assert "already holds a run" in refused("train", "data.csv", "--label", "label", "--out", "../runs/a")
    Path("../runs/a/notes.txt").write_text("mine")
    audit(GIVEN, "--overwrite", out="../runs/a")
    assert outputs("../runs/a") == {**first, "notes.txt": b"mine"}
    assert {**metrics_of("../runs/a"), "seconds": 0} == {**metrics, "seconds": 0}


def test_row_order_and_duplicates_hide_nothing(audit):
    wrong = np.flatnonzero(GIVEN != TRUTH)
    rows = np.r_[np.arange(240), np.repeat(wrong[:3], 25)]
    rows = rows[np.argsort(GIVEN[rows], kind="stable")]
    checked, _ = audit(GIVEN[rows], features=FEATURES[rows])
    assert (
        flags(checked)[np.isin(rows, wrong[:3])].all() and np.sum(flags(checked) != np.isin(rows, wrong)) <= 2
    )


def test_reviewing_and_rerunning_converges(audit, ifnoise):
    rows, _ = audit(ANIMALS[GIVEN])
    insisted = np.flatnonzero(flags(rows))[0]
    for index, row in enumerate(rows):
        row["seen"] = "yes" if row["flagged"] == "true" else ""
        row["label"] = row["suggested_label"] if row["seen"] and index != insisted else row["label"]
    write_table("reviewed.csv", {name: column(rows, name) for name in rows[0]})
    printed = ifnoise("train", "reviewed.csv", "--label", "label", "--verified", "seen", "--out", "again")
    again = read_rows("again/reviewed_checked.csv")
    assert "from an earlier run" in printed and collections.Counter(list(again[0]))["flagged"] == 1
    assert "are wrong is unknown" in printed and "No evidence" not in printed
    assert flags(again).sum() <= 1 and float(again[insisted]["error_probability"]) == 0


@pytest.mark.slow
def test_a_named_method_on_four_devices_predicts_the_same_on_one(ifnoise, tmp_path):
    data = write_table(tmp_path / "data.csv", {**feature_columns(FEATURES), "label": ANIMALS[GIVEN]})
    network = ("--method", "gce", "--model", "linear", "--epochs", 3, "--learning-rate", 0.2)
    run_python(
        "-m", "ifnoise_jax", "train", data, "--label", "label", *network, "--out", tmp_path / "run", devices=4
    )
    run_python(
        "-m", "ifnoise_jax", "predict", tmp_path / "run", data, "--out", tmp_path / "four.csv", devices=4
    )
    assert metrics_of("run")["device_count"] == 4
    assert predictions(ifnoise, feature_columns(FEATURES)) == read_rows("four.csv")
    assert np.mean(flags(read_rows("run/data_checked.csv")) == (GIVEN != TRUTH)) > 0.95


def test_arrays_with_their_own_test_set(ifnoise, refused):
    new, new_truth = blobs(90, seed=5)
    np.savez("data.npz", x=FEATURES, y=ANIMALS[GIVEN], x_test=new, y_test=ANIMALS[new_truth], short=GIVEN[:9])
    ifnoise("train", "data.npz", "--label", "y", "--out", "run")
    assert metrics_of("run")["test_accuracy"] > 0.97
    np.savez("new.npz", new)
    ifnoise("predict", "run", "new.npz", "--out", "predicted.csv")
    assert np.mean(column(read_rows("predicted.csv"), "predicted_label") == ANIMALS[new_truth]) > 0.97
    assert "240 rows of features but 9 values" in refused("train", "data.npz", "--label", "short")
    np.savez("objects.npz", x=FEATURES, y=np.array([{}] * 240))
    assert "plain arrays" in refused("train", "objects.npz", "--label", "y")
