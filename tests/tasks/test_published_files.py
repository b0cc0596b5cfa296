"""Tagged text, spans and predictions as other tools write them. Each is read rightly, or refused by name."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

from ifnoise_jax import audit_labels, compare_models, load_run
from tests.helpers import tickets

PLACES = [f"Town{number}" for number in range(30)]
QUICK = ("--encoder", "none", "--out", "run")


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize(
    "name, line, tags, flags, kind",
    [
        ("a.iob2", "{number}\t{word}\t{tag}\t-", "B-LOC I-LOC I-LOC", (), "LOC"),
        ("a.bio", "{tag} {word}", "B-LOC I-LOC I-LOC", (), "LOC"),
        ("a.txt", "{word} {tag}", "B-LOC M-LOC E-LOC", ("--task", "tokens"), "LOC"),
        ("a.conll", "{word} -X- _ {tag}", "B-Small_town I-Small_town I-Small_town", (), "Small_town"),
        (
            "a.conllu",
            "{number}\t{word}\tlemma\t{tag}" + "\t_" * 6,
            "B-LOC I-LOC I-LOC",
            ("--label", 4),
            "LOC",
        ),
    ],
)
def test_the_words_and_the_tags_are_found(name, line, tags, flags, kind, ifnoise):
    tags = ["O", *(tag.replace("_", " ") for tag in tags.split())]
    sentences = [
        [
            line.format(number=number, word=word, tag=tag)
            for number, (word, tag) in enumerate(zip(["to", "Old", "New", place], tags, strict=True), 1)
        ]
        for place in PLACES
    ]
    Path(name).write_text("".join("\n".join(["# text = a comment", *each, "\n"]) for each in sentences))
    ifnoise("train", name, *flags, *QUICK)
    run = load_run("run")
    assert run.classes == ["O", f"B-{kind}", f"I-{kind}"] and "to Old New Town" in " ".join(run.queue.iloc[0])


def test_a_tag_that_fits_no_scheme_is_named(refused):
    Path("a.conll").write_text("".join(f"to O\n{place} B-LOC\n\n" for place in PLACES) + "Ann B-LOC,B-PER\n")
    assert "'B-LOC,B-PER'" in refused("train", "a.conll", *QUICK)


def test_shared_work_utf16_offsets_and_a_cut_word(ifnoise):
    Path("project").mkdir()
    texts = [f"🙂 to {place} now" for place in PLACES]
    spans = [[[6, 6 + len(place) - (row == 4), "LOC"]] for row, place in enumerate(PLACES)]
    for member in range(3):
        rows = [
            {"id": row, "text": texts[row], "label": spans[row] * (row % 3 == member), "Comments": []}
            for row in range(30)
        ]
        write_lines(f"project/member{member}.jsonl", rows)
    assert "Left 1 row unjudged" in ifnoise("train", "project", "--task", "tokens", *QUICK)
    ifnoise("export", "run", "--out", "out.jsonl")
    assert [json.loads(line)["label"] for line in Path("out.jsonl").read_text().splitlines()] == spans


def test_entities_keep_their_ids_and_offsets_into_words(ifnoise):
    rows = [
        {
            "text": f"to {place}",
            "relations": [],
            "entities": [{"id": 70 + row, "label": "LOC", "start_offset": 3, "end_offset": 3 + len(place)}],
        }
        for row, place in enumerate(PLACES)
    ]
    write_lines("a.jsonl", rows)
    ifnoise("train", "a.jsonl", "--task", "tokens", *QUICK)
    load_run("run").review({"1": "B-LOC B-LOC"})
    ifnoise("export", "run", "--out", "out.jsonl", "--changes", "reviewed")
    (added, kept), *rest = (
        json.loads(line)["entities"] for line in Path("out.jsonl").read_text().splitlines()
    )
    assert [[kept], *rest] == [row["entities"] for row in rows] and added["id"] not in range(70, 100)


TABLE = pd.DataFrame(tickets(60)).assign(id=range(60))
PREDICTED = TABLE["label"].where(TABLE["id"] >= 15, TABLE["label"].shift(-1))


@pytest.mark.parametrize("tool", ["PyCaret", "a Series", "a pipeline", "a pipeline's scores"])
def test_the_prediction_is_never_the_given_label(tool, tmp_path):
    path = tmp_path / ("model.json" if "pipeline" in tool else "model.csv")
    if tool == "PyCaret":
        TABLE.assign(prediction_label=PREDICTED, prediction_score=0.9).to_csv(path, index=False)
    elif tool == "a Series":
        PREDICTED.to_csv(path)
    else:
        scores = [
            [{"label": name, "score": 0.1 + 0.7 * (name == each)} for name in sorted({*PREDICTED})]
            for each in PREDICTED
        ]
        path.write_text(
            json.dumps(scores if "scores" in tool else [{"label": each, "score": 0.8} for each in PREDICTED])
        )
    run = compare_models(TABLE, "label", id="id", predictions=path, out=tmp_path / "run")
    assert run.metrics["scores_by_given_labels"] == {"model": 0.75}


def test_two_columns_that_could_be_the_prediction_and_a_blank_probability_are_named(ifnoise, refused):
    TABLE.to_csv("data.csv", index=False)
    pd.DataFrame({"id": TABLE["id"], "old": TABLE["label"], "new": PREDICTED}).to_csv(
        "model.csv", index=False
    )
    command = ("compare", "data.csv", "--label", "label", "--id", "id", "--predictions", "model.csv")
    assert "--predicted" in refused(*command) and "75.0%" in ifnoise(*command, "--predicted", "new")
    pd.get_dummies(PREDICTED, dtype=float).assign(id=TABLE["id"]).replace({"bug": {1: None}}).to_csv(
        "model.csv", index=False
    )
    assert "no probability for 'bug'" in refused(*command)


def test_a_run_keeps_its_separator_of_tags(tmp_path):
    names = ["Food, drink", "Tax, fees", "Travel"]
    table = TABLE.assign(label=["|".join(names[row % 3 : row % 3 + 1 + row % 2]) for row in range(60)])
    run = audit_labels(table, "label", task="tags", id="id", encoder="none", out=tmp_path / "run")
    assert run.check(TABLE.assign(label=names * 20), out=tmp_path / "batch").classes == run.classes == names


def test_label_studio_can_name_every_field(tmp_path, no_fitting):
    table = TABLE.rename(columns={"text": "Message body", "size": "meta.size"}).assign(label=PREDICTED)
    tasks, interface = audit_labels(
        table, "label", id="id", encoder="none", out=tmp_path
    ).label_studio_tasks()
    fields = re.findall(r'"\$(.*?)"', interface)
    assert fields and all(re.fullmatch(r"\w+", name) and name in tasks[0]["data"] for name in fields)
