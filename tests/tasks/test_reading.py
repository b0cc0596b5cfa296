"""However tags or spans are written, they read alike; and bad input gets one line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ifnoise_jax.audit.files.word_tags import spans_of, tags_of
from ifnoise_jax.audit.inputs.options import DataOptions
from ifnoise_jax.audit.loading.training_data import read_own
from ifnoise_jax.audit.tasks.catalogue import task_name_for
from tests.stand_ins import tiny_bert
from tests.tasks.made import FILLERS, character_spans, joined, of_words, sentences, tagged_rows, write_conll

TABLE, ROWS = tagged_rows(40).drop(columns="truth"), sentences(12, missing=0.5)
TAGS = ["account", "billing", "shipping"]
TEXTS = [" ".join(words) for words in of_words(ROWS, 0)]


def read(source, **flags):
    flags["task"] = task_name_for(source, flags.get("task"))
    return read_own(source, DataOptions(encoder=["none"], **flags))


def given(data):
    task = data.voting.task
    names = getattr(task, "names_in", lambda labels: task.format(labels).split())
    return [None if each[0] < 0 else names(each) for each in task.split(task.commonest(data.voting.votes))]


def lines(path, records):
    Path(path).write_text("".join(json.dumps(each) + "\n" for each in records))
    return Path(path)


def label_studio(path, data, results):
    tasks = [
        {"id": row, "data": each, "annotations": [{"completed_by": 1, "result": own}]}
        for row, (each, own) in enumerate(zip(data, results, strict=True))
    ]
    Path(path).write_text(json.dumps(tasks))
    return Path(path)


def span_files():
    """The same sentences and spans, as each tool exports them."""
    spans, pairs = [*map(character_spans, ROWS)], lambda: enumerate(zip(TEXTS, spans, strict=True))
    objects = [
        [{"start": start, "end": end, "text": text[start:end], "labels": [name]} for start, end, name in own]
        for _, (text, own) in pairs()
    ]
    yield lines(
        "doccano.jsonl",
        ({"id": row, "text": text, "label": own, "Comments": []} for row, (text, own) in pairs()),
    )
    entities = [
        [{"id": 1, "label": name, "start_offset": start, "end_offset": end} for start, end, name in own]
        for own in spans
    ]
    yield lines(
        "relations.jsonl",
        (
            {"id": row, "text": text, "entities": entities[row], "relations": [], "Comments": []}
            for row, (text, _) in pairs()
        ),
    )
    yield label_studio(
        "tasks.json",
        [{"text": text} for text in TEXTS],
        [
            [{"from_name": "ner", "to_name": "text", "type": "labels", "value": each} for each in own]
            for own in objects
        ],
    )
    yield lines(
        "short.jsonl",
        (
            {"id": row, "text": text, "annotator": 1, "annotation_id": row, "lead_time": 1}
            | ({"ner": objects[row]} if own else {})
            for row, (text, own) in pairs()
        ),
    )
    tokens = [
        [
            {"text": word, "start": (start := len(" ".join([*words[:place], ""]))), "end": start + len(word)}
            for place, word in enumerate(words)
        ]
        for words in of_words(ROWS, 0)
    ]
    marked = [
        [{"start": start, "end": end, "token_start": 0, "label": name} for start, end, name in own]
        for own in spans
    ]
    yield lines(
        "prodigy.jsonl",
        (
            {"text": text, "_input_hash": row, "tokens": tokens[row], "answer": "accept"}
            | ({"spans": marked[row]} if own else {})
            for row, (text, own) in pairs()
        ),
    )


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "spell", ["|".join, "; ".join, ",".join, json.dumps, str, lambda tags: str(np.array(tags))]
)
def test_tags_in_one_cell(spell):
    TABLE.assign(tags=TABLE["tags"].map(spell)).to_csv("a.csv", index=False)
    assert given(read(Path("a.csv"), task="tags", label=["tags"], id="id")) == TABLE["tags"].tolist()


def test_a_blank_among_joined_tags_is_no_tags_and_among_lists_no_answer():
    table = TABLE.assign(tags=[None, [], ["Billing", "account "], *TABLE["tags"][3:]])
    table.to_parquet("a.parquet")
    assert given(read(Path("a.parquet"), task="tags", label=["tags"], id="id"))[:3] == [None, [], TAGS[:2]]
    data = read(
        TABLE.assign(tags=["todo", None, "billing, account", *TABLE["tags"][3:].map("|".join)]),
        task="tags",
        label=["tags"],
        id="id",
        no_vote=["TODO"],
    )
    assert given(data)[:3] == [None, [], TAGS[:2]] and "as an answer with no tags" in data.notes[0]


@pytest.mark.parametrize("yes, no", [(1, 0), (True, False), ("x", ""), ("Yes", "no")])
def test_a_column_for_each_tag(yes, no):
    table = TABLE.drop(columns="tags").assign(
        **{tag: [yes if tag in own else no for own in TABLE["tags"]] for tag in TAGS}
    )
    data = read(table, task="tags", label=TAGS, id="id")
    assert given(data) == TABLE["tags"].tolist() and data.voting.annotators == ["label"]


def test_tags_from_tools_and_from_several_annotators():
    data, wanted = TABLE[["x0"]].to_dict("records"), TABLE["tags"].tolist()
    results = [[{"from_name": "topic", "value": {"choices": own}}] * bool(own) for own in wanted]
    files = [
        label_studio("tasks.json", data, results),
        lines(
            "doccano.jsonl",
            (each | {"id": row, "label": wanted[row], "Comments": []} for row, each in enumerate(data)),
        ),
        lines(
            "choice.jsonl",
            (
                each | {"_input_hash": row, "accept": wanted[row], "answer": "accept"}
                for row, each in enumerate(data)
            ),
        ),
        lines(
            "binary.jsonl",
            (
                each
                | {"_input_hash": row, "label": tag, "answer": "accept" if tag in wanted[row] else "reject"}
                for row, each in enumerate(data)
                for tag in TAGS
            ),
        ),
    ]
    for path in files:
        assert given(read(path, task="tags")) == wanted, path
    votes = pd.concat(
        [
            TABLE.assign(who=name, tags=TABLE["tags"].map("|".join) if name < "c" else "billing")
            for name in "abc"
        ]
    )
    for found in (
        read(votes, task="tags", label=["tags"], id="id", annotator="who"),
        read(TABLE.drop(columns="tags"), task="tags", label=["tags"], id="id", annotator="who", votes=votes),
    ):
        assert given(found) == wanted and found.voting.annotators == [*"abc"]


def test_a_file_that_could_be_either_task_names_the_flag(refused):
    joined(table := tagged_rows(200)).drop(columns="truth").to_csv("a.csv", index=False)
    assert "--task tags" in refused("train", "a.csv", "--label", "tags")
    table[["x0"]].assign(**{tag: [int(tag in own) for own in table["tags"]] for tag in TAGS}).to_csv(
        "b.csv", index=False
    )
    assert "--task tags" in (line := refused("train", "b.csv", "--label", *TAGS)) and "--task classes" in line
    for path in span_files():
        assert "--task tokens" in refused("train", path), path


def test_every_way_to_write_words_and_their_tags():
    words, tags = of_words(ROWS, 0), of_words(ROWS, 1)
    files = [write_conll("tabs.conll", ROWS), write_conll("spaces.txt", ROWS, separator="  "), *span_files()]
    for scheme in ("IOB1", "BIOES"):
        spelt = [tags_of(spans_of(each), len(each), scheme) for each in tags]
        files.append(
            lines(
                f"{scheme}.jsonl",
                ({"tokens": one, "ner_tags": other} for one, other in zip(words, spelt, strict=True)),
            )
        )
    text = write_conll(
        "2003.conll", [[(word, "NN", "B-NP", tag) for word, tag, _ in row] for row in ROWS], range(4), " "
    ).read_text()
    Path("2003.conll").write_bytes(
        ("\ufeff-DOCSTART- -X- -X- O\n\n# sent_id = 1\n" + text + "\n\n\n").replace("\n", "\r\n").encode()
    )
    pd.DataFrame({"text": TEXTS, "tags": [*map(" ".join, tags)]}).to_csv("table.csv", index=False)
    for path in [*files, Path("2003.conll"), Path("table.csv")]:
        data = read(path, task="tokens")
        assert given(data) == tags and data.voting.task.words == sum(words, []), path


def test_a_document_is_one_group():
    text = "".join(
        "-DOCSTART-\tO\n\n" * (row % 2 == 0) + write_conll("one.conll", [own]).read_text() + "\n"
        for row, own in enumerate(ROWS)
    )
    Path("a.conll").write_text(text)
    assert read(Path("a.conll")).groups.tolist() == [row // 2 for row in range(12)]


@pytest.mark.parametrize(
    "name, text, cause",
    [
        ("a.conll", "Ann\tB-PER\nsings\n", "line 2 of a.conll has 1 column, and most have 2"),
        ("a.conll", "Ann\nsings\n", "no column of tags"),
        ("a.conll", "\n\n", "holds no words"),
        ("a.conll", "Ann O\nsings O\n", "holds 0"),
        ("a.conll", "Ann B-PER B-PER\nsings O O\n", "--label 2"),
        ("a.conll", "Ann B-PER\nsings VERB\n", "the tag 'VERB'"),
        (
            "a.jsonl",
            '{"tokens": ["Ann", "sings"], "tags": ["B-PER"]}',
            "line 1 of a.jsonl has 1 tag for 2 words",
        ),
        ("a.jsonl", '{"tokens": ["Ann", "sings"], "tags": [1, 0]}', "are numbers"),
        ("a.jsonl", '{"text": "Anna Lee", "label": [[0, 3, "PER"]]}', "'Ann' cuts a word"),
        (
            "a.jsonl",
            '{"text": "Anna Lee", "label": [[0, 8, "PER"], [5, 8, "LOC"]]}',
            "'Anna Lee' and 'Lee' overlap",
        ),
        ("a.jsonl", '{"text": "Anna Lee", "label": [[5, 80, "PER"]]}', "outside the text"),
        ("a.jsonl", '{"text": "Anna Lee", "label": [{"start": 5}]}', "a start, an end and one label"),
        ("a.jsonl", '{"text": " ", "label": []}', "has no words"),
    ],
)
def test_bad_sentences_get_one_line(name, text, cause, refused):
    Path(name).write_text(text)
    assert cause in refused("train", name, "--task", "tokens", "--encoder", "none")


def test_the_encoder_reads_each_word_in_its_context_or_refuses(tmp_path, refused):
    folder = str(tiny_bert(tmp_path / "bert", [*FILLERS, "##s"]))
    words = [["the", "road", "\u200b"], ["old", "roads"], ["the", "road", "\u200b"], ["old", "road"]]
    path = write_conll("a.conll", [[(word, "B-X") for word in row] for row in words])
    states = read_own(path, DataOptions(task="tokens", encoder=[folder])).features.dense[:, :16]
    assert (
        len(states) == 10
        and np.allclose(states[:3], states[5:8])
        and not np.allclose(states[1], states[9], atol=1e-3)
    )
    write_conll("b.conll", [[("old", "B-X")], [("roads", "O")] * 6])
    assert "sentence 2 has 6 words in 14 tokens, and the encoder reads at most 12" in refused(
        "train", "b.conll", "--encoder", folder
    )
