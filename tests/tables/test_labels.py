"""Labels and votes, however they are laid out."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ifnoise_jax import InputError
from ifnoise_jax.audit.files.class_names import find_classes
from ifnoise_jax.audit.inputs.options import DataOptions
from ifnoise_jax.audit.loading.training_data import read_own
from ifnoise_jax.rows.labels import Votes, check_labels
from tests.helpers import column, read_rows, tickets, write_table

ITEMS = pd.DataFrame(tickets()).drop(columns="text").assign(id=[f"t{row}" for row in range(90)])
LINES = pd.concat(
    ITEMS.assign(
        worker=name, took=number + ITEMS["size"], label=ITEMS["label"].where(ITEMS.index % 7 != number, "bug")
    )
    for number, name in enumerate("abc")
)


def votes_of(data):
    task, votes, people, *_ = data.voting
    each_vote = zip(votes.row, votes.annotator, votes.label, strict=True)
    return {(data.ids[row], people[annotator], task.types[label]) for row, annotator, label in each_vote}


def label_studio(path):
    def annotation(line, **more):
        return {
            "completed_by": {"email": line.worker},
            "result": [{"from_name": "topic", "value": {"choices": [line.label]}}],
            **more,
        }

    tasks = [
        {
            "id": name,
            "data": {"size": lines["size"].iloc[0]},
            "annotations": [*map(annotation, lines.itertuples())],
        }
        for name, lines in LINES.groupby("id")
    ]
    tasks[0]["annotations"].append(annotation(LINES.iloc[1], was_cancelled=True))
    path.write_text(json.dumps(tasks))
    return path


def test_every_layout_of_votes_reads_alike(tmp_path):
    long = {"label": ["label"], "id": "id", "annotator": "worker"}
    wide = LINES.pivot(index=["id", "size"], columns="worker", values="label").reset_index()
    export = label_studio(tmp_path / "export.json")
    layouts = [
        read_own(LINES, DataOptions(**long)),
        read_own(
            ITEMS, DataOptions(**long, votes=LINES[["id", "worker", "label"]].sample(frac=1, random_state=0))
        ),
        read_own(wide, DataOptions(label=["c", "a", "b"], id="id")),
        read_own(export, DataOptions()),
        read_own(ITEMS.drop(columns="label"), DataOptions(id="id", votes=export)),
    ]
    for data in layouts:
        assert votes_of(data) == set(zip(LINES["id"], LINES["worker"], LINES["label"], strict=True))
        assert [encoder.column for encoder in data.table.preprocessing.used] == ["size"]
    assert (
        "differs between the votes" in layouts[0].columns["took"]
        and "1 that were skipped" in layouts[3].notes[0]
    )


def test_votes_on_unknown_ids_are_named():
    flags = {"label": ["label"], "id": "id", "annotator": "worker", "votes": LINES}
    assert "3 votes" in (note := read_own(ITEMS[1:], DataOptions(**flags)).notes[0]) and "'t0'" in note
    with pytest.raises(InputError, match="no id in"):
        read_own(ITEMS.assign(id=range(90)), DataOptions(**flags))


def test_a_line_a_vote_without_the_flag_is_refused_and_with_it_is_checked_line_by_line(
    ifnoise, refused, no_fitting
):
    LINES.drop(columns="took").to_csv("votes.csv", index=False)
    assert (
        "ids repeat" in (line := refused("train", "votes.csv", "--label", "label", "--id", "id"))
        and "--annotator worker" in line
    )
    ifnoise("train", "votes.csv", "--label", "label", "--id", "id", "--group", "id")
    ifnoise("train", "votes.csv", "--label", "label", "--id", "id", "--annotator", "worker", "--out", "run")
    assert column(read_rows("run/votes_checked.csv"), "given_label") == list(ITEMS["label"]) * 3
    assert len(read_rows("run/label_issues.csv")) == 90


def test_a_tie_does_not_follow_the_order_of_the_annotators():
    columns = np.random.default_rng(0).integers(0, 3, (300, 2))
    first, second = (Votes.from_columns(each).commonest() for each in (columns, columns[:, ::-1]))
    assert (
        (first == second).all() and (first[:, None] == columns).any(1).all() and np.bincount(first).min() > 75
    )


def test_one_hot_labels_are_read_as_such(tmp_path):
    truth = np.arange(12) % 3
    assert check_labels(np.eye(3)[truth], 12)[0][:, 0].tolist() == truth.tolist()
    data = read_own(
        pd.get_dummies(ITEMS, columns=["label"], prefix="", prefix_sep=""),
        DataOptions(label=["bug", "billing", "delivery"], id="id"),
    )
    assert [data.voting.task.class_names[index] for index in data.voting.votes.label] == list(ITEMS["label"])
    np.savez(tmp_path / "a.npz", x=np.random.default_rng(0).random((12, 2)), y=np.eye(3)[truth])
    assert (
        read_own(tmp_path / "a.npz", DataOptions(label=["y"])).voting.votes.label.tolist() == truth.tolist()
    )


@pytest.mark.parametrize(
    "names",
    [
        ["Portland, OR", "Salem, OR", "Portland, ME"],
        ["Home", "Garden", "Home & Garden", "Home/Garden"],
        ["[0, 10]", "[10, 20]", "(20, 30]"],
        [f"{401 + 7 * code}.{code % 9 + 1}" for code in range(30)],
    ],
)
def test_odd_names_are_classes(names):
    assert sorted(find_classes(names * 5, "it").names) == sorted(names)


@pytest.mark.parametrize(
    "names",
    [
        ["a", "b", "a, b"],
        ["a|b", "b|c", "a|c"],
        ['["a"]', '["a", "b"]'],
        [f"{tenth / 10}" for tenth in range(40)],
    ],
)
def test_a_refusal_of_labels_has_an_override(names):
    with pytest.raises(InputError, match="--as-classes"):
        find_classes(names * 5, "it")
    assert len(find_classes(names * 5, "it", as_classes=True).names) == len(names)


def test_a_column_of_100000_sentences_is_refused_as_labels():
    with pytest.raises(InputError, match="free text"):
        find_classes([f"well, row {row}, then" for row in range(100_000)], "it")


def test_a_column_that_gives_the_label_away_is_named(ifnoise, no_fitting):
    table = tickets()
    write_table(
        Path("a.csv"), {**table, "queue": [f"team {name}" for name in table["label"]], "odd": [0, 1] * 45}
    )
    printed = ifnoise("train", "a.csv", "--label", "label")
    assert printed.count("gives the label away") == 1 and "'queue' gives" in printed and "--ignore" in printed
