"""The same votes, as each labelling tool exports them."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from ifnoise_jax.audit.inputs.options import DataOptions
from ifnoise_jax.audit.loading.test_data import read_test
from ifnoise_jax.audit.loading.training_data import read_own
from ifnoise_jax.errors import InputError
from tests.helpers import column, metrics_of, read_rows, tickets

TABLE, PEOPLE = tickets(), ("ann", "bob", "cho")
NAMES = sorted(set(TABLE["label"]))
# Each example's id and text, and who said what. One vote in seven is a slip, and one in five is missing.
EXAMPLES = [
    (f"t{row}", text, {
        who: NAMES[(NAMES.index(label) + ((row + 2 * k) % 7 == 0)) % 3]
        for k, who in enumerate(PEOPLE) if (row + k) % 5
    })
    for row, (text, label) in enumerate(zip(TABLE["text"], TABLE["label"], strict=True))
]  # fmt: skip
VOTES = [(name, text, who, label) for name, text, said in EXAMPLES for who, label in said.items()]
FIRST = EXAMPLES[0]


def saved(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        names = dict.fromkeys(name for record in records for name in record)
        parquet.write_table(pa.table({name: [each.get(name) for each in records] for name in names}), path)
    elif path.suffix == ".csv":
        pd.DataFrame(records).to_csv(path, index=False)
    else:
        path.write_text(
            json.dumps(records) if path.suffix == ".json" else "\n".join(map(json.dumps, records))
        )
    return path


def read(path, *label, **flags):
    return read_own(path, DataOptions(label=label, encoder=["none"], **flags))


def annotation(who, label, **more):
    result = [{"from_name": "topic", "value": {"choices": [label]}}]
    return {"completed_by": {"email": who}, "result": result, **more}


def studio():
    skipped = [annotation("dan", NAMES[0], skipped=True), annotation("eve", NAMES[0], was_cancelled=True)]
    return [
        {"id": number, "data": {"id": name, "text": text}, "inner_id": number % 7,
         "annotations": [*(annotation(*vote) for vote in said.items()), *skipped]}
        for number, (name, text, said) in enumerate(EXAMPLES)
    ]  # fmt: skip


def studio_short():
    return [
        {
            "id": name,
            "text": text,
            "topic": label,
            "annotator": who,
            "annotation_id": line,
            "lead_time": len(name),
        }
        for line, (name, text, who, label) in enumerate(VOTES)
    ]


def prodigy(**kind):
    refused = [(*FIRST[:2], "dan", NAMES[0], answer) for answer in ("reject", "ignore")]
    return [
        {
            "text": text,
            "meta": {"id": name},
            "_input_hash": int(name[1:]),
            "_annotator_id": who,
            "answer": answer,
        }
        | ({"accept": [label], "options": [{"id": each} for each in NAMES]} if kind else {"label": label})
        for name, text, who, label, answer in [*((*vote, "accept") for vote in VOTES), *refused]
    ]


def argilla():
    return [
        {"id": name, "fields": {"text": text}, "status": "completed",
         "suggestions": {"topic": {"value": name[-1]}},
         "responses": {"topic": [{"value": label, "user_id": who} for who, label in said.items()]}}
        for name, text, said in EXAMPLES
    ]  # fmt: skip


def argilla_flat():
    return [
        {"id": name, "text": text, "topic.responses": [*said.values(), NAMES[0]],
         "topic.suggestion": name[-1], "topic.responses.users": [*said, "dan"],
         "topic.responses.status": ["submitted"] * len(said) + ["discarded"]}
        for name, text, said in EXAMPLES
    ]  # fmt: skip


def turk(path, answer):
    lines = [(*vote, "Approved") for vote in VOTES] + [(*FIRST[:2], "dan", NAMES[0], "Rejected")]
    with path.open("w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        own = ["HITId", "WorkerId", "AssignmentStatus", "WorkTimeInSeconds", "Input.text"]
        writer.writerow([*own, *answer(NAMES[0]), "Approve", "Reject"])
        for name, text, who, label, status in lines:
            writer.writerow(
                [name, who, status, len(name), text, *answer(label).values(), *["x"] * (name == "t7")]
            )
    return path


def doccano(folder, suffix):
    for who in PEOPLE:
        labels = [[said[who]] if who in said else [] for _, _, said in EXAMPLES]
        records = [{"id": name, "text": text, "Comments": []} for name, text, _ in EXAMPLES]
        saved(
            folder / f"{who}{suffix}",
            [each | {"label": label} for each, label in zip(records, labels, strict=True)],
        )
    return folder


def as_files(make, *suffixes):
    return {suffix: lambda folder, suffix=suffix: saved(folder / f"a{suffix}", make()) for suffix in suffixes}


FORMS = {
    "field": lambda label: {"Answer.topic": label},
    "buttons": lambda label: {f"Answer.topic.{name}": str(name == label).lower() for name in NAMES},
    "packed": lambda label: {"Answer.taskAnswers": json.dumps([{"topic": {"label": label}}])},
}
EXPORTS = {
    f"{tool} {variant}": (write, labels)
    for tool, variants, labels in [
        ("Label Studio", as_files(studio, ".json", ".jsonl", ".parquet"), ()),
        ("Label Studio short", as_files(studio_short, ".json", ".csv", ".parquet"), ("topic",)),
        ("Prodigy", as_files(prodigy, ".jsonl", ".parquet"), ("label",)),
        ("Prodigy choices", as_files(lambda: prodigy(choices=True), ".jsonl"), ()),
        ("Argilla", as_files(argilla, ".json", ".parquet"), ("responses.topic",)),
        ("Argilla flat", as_files(argilla_flat, ".jsonl", ".parquet"), ("topic",)),
        ("Mechanical Turk", {n: lambda folder, f=f: turk(folder / "a.csv", f) for n, f in FORMS.items()}, ()),
        (
            "doccano",
            {s: lambda folder, s=s: doccano(folder / "a", s) for s in (".jsonl", ".csv", ".parquet")},
            (),
        ),
    ]
    for variant, write in variants.items()
}


@pytest.mark.parametrize("name", EXPORTS)
def test_every_export_reads_as_the_plain_table(name, tmp_path):
    plain = pd.DataFrame(VOTES, columns=["id", "text", "who", "label"])
    expected, (write, labels) = read(plain, "label", id="id", annotator="who"), EXPORTS[name]
    found = read(write(tmp_path), *labels)
    assert (found.ids, found.voting.annotators) == (expected.ids, expected.voting.annotators)
    assert found.voting.task.types == expected.voting.task.types
    np.testing.assert_array_equal(found.voting.votes[:3], expected.voting.votes[:3])
    np.testing.assert_array_equal(found.features.dense, expected.features.dense)
    assert f"an export of {name.split()[0]}" in " ".join(found.notes)


@pytest.mark.parametrize("name", ["Label Studio .json", "Mechanical Turk field", "doccano .jsonl"])
def test_an_export_is_checked_tested_and_predicted_by_example(name, ifnoise, no_fitting, tmp_path):
    path = EXPORTS[name][0](tmp_path)
    ifnoise("train", path, "--test", path, "--encoder", "none", "--out", "run")
    assert metrics_of("run")["test_accuracy"] > 0.9 and len(read_rows("run/annotators.csv")) == 3
    saved(Path("new.csv"), [{"text": text} for text in TABLE["text"]])
    for source in (path, next(Path("run").glob("a_checked*")), "new.csv"):
        ifnoise("predict", "run", source, "--out", "said.csv", "--overwrite")
        assert column(read_rows("said.csv"), "predicted_label") == TABLE["label"]


def test_label_studios_ground_truth_is_verified_and_a_typo_is_refused(tmp_path):
    tasks = studio()
    tasks[1]["annotations"].append(annotation("expert", NAMES[0], ground_truth=True))
    found = read(path := saved(tmp_path / "a.json", tasks))
    votes = found.voting.votes
    assert np.flatnonzero(found.verified).tolist() == [1] and votes.label[votes.row == 1].tolist() == [0]
    with pytest.raises(InputError, match="'topik' .*did you mean 'topic'"):
        read(path, "topik")
    tasks[2]["annotations"][0]["result"][0]["value"]["choices"] = NAMES[:2]
    with pytest.raises(InputError, match="several labels in one cell.* tags"):
        read(saved(path, tasks))
    tasks[2]["annotations"][0] = 7
    with pytest.raises(InputError, match="not as the tool fills them"):
        read(saved(path, tasks))


def test_a_plain_table_with_comments_is_no_export():
    table = pd.DataFrame({"id": range(90), "Comments": TABLE["text"], "label": TABLE["label"]})
    assert read(table, "label").columns["Comments"].startswith("text")


def test_prodigy_with_one_label_asks_yes_or_no(tmp_path):
    lines = [
        {"text": text, "label": "late", "answer": ("accept", "reject")[row % 2]}
        for row, text in enumerate(TABLE["text"])
    ]
    assert read(saved(tmp_path / "a.jsonl", lines)).voting.task.class_names == ["late", "not late"]


def test_a_manifest_gives_class_names_and_no_failed_rows(tmp_path):
    lines = [
        {
            "source": text,
            "topic": NAMES.index(label),
            "topic-metadata": {"class-name": label, "confidence": row / 90},
        }
        for row, (text, label) in enumerate(zip(TABLE["text"], TABLE["label"], strict=True))
    ]
    lines[0] = {"source": "late parcel", "topic-metadata": {"failure-reason": "expired"}}
    found = read(saved(tmp_path / "output.manifest", lines), "topic")
    assert [found.voting.task.class_names[index] for index in found.voting.votes.label] == TABLE["label"][1:]
    assert [each.column for each in found.table.preprocessing.used] == ["source"]


@pytest.mark.parametrize(
    "address", ["/data/local-files/?d=pets/a%20{}.png", "/data/upload/pets/a {}.png", "s3://b/pets/a {}.png"]
)
def test_a_tools_images_are_found_under_a_root(address, tmp_path):
    (tmp_path / "media/pets").mkdir(parents=True)
    for row in range(8):
        Image.new("L", (8, 8), 30 * row).save(tmp_path / f"media/pets/a {row}.png")
    path = saved(
        tmp_path / "a.csv", [{"image": address.format(row), "label": "ab"[row % 2]} for row in range(8)]
    )
    with pytest.raises(InputError, match="--image-root"):
        read(path, "label", pixels=True)
    found = read(path, "label", pixels=True, image_root=tmp_path / "media")
    assert found.features.dense[:, 0, 0, 0].tolist() == list(range(0, 240, 30))


def wide(values, gap=None):
    return [
        {"text": text} | {who: values[NAMES.index(said[who])] if who in said else gap for who in PEOPLE}
        for _, text, said in EXAMPLES
    ]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
@pytest.mark.parametrize(
    "values, gap, classes", [((0, 1, 2), -1, "0 1 2"), ((0, 1, 1), -1, "0 1"), ((-1, 1, 1), None, "-1 1")]
)
def test_minus_one_is_no_vote_among_class_numbers(values, gap, classes, suffix, tmp_path):
    found = read(saved(tmp_path / f"a{suffix}", wide(values, gap)), *PEOPLE)
    assert [*map(float, found.voting.task.class_names)] == [*map(float, classes.split())]
    assert len(found.voting.votes.row) == len(VOTES)
    assert ("-1 as no vote" in " ".join(found.notes)) == bool(gap)


def test_a_scale_from_minus_one_is_asked_about():
    table = pd.DataFrame(wide((-1, 0, 1)))
    with pytest.raises(InputError, match="--no-vote -1 or --as-classes"):
        read(table, *PEOPLE)
    assert read(table, *PEOPLE, as_classes=True).voting.task.class_names == ["-1", "0", "1"]
    assert read(table, *PEOPLE, no_vote=["-1"]).voting.task.class_names == ["0", "1"]


def test_columns_that_may_be_tags_are_asked_about():
    marks = pd.DataFrame(np.random.default_rng(0).integers(2, size=(90, 3)), columns=PEOPLE).assign(
        text=TABLE["text"]
    )
    with pytest.raises(InputError, match="--task tags.*--task classes"):
        read(marks, *PEOPLE)
    assert len(read(marks, *PEOPLE, task="classes").voting.annotators) == 3
    assert len(read(pd.DataFrame(wide((0, 1, 1))), *PEOPLE).voting.annotators) == 3


@pytest.mark.parametrize(
    "names",
    [("data/train-00000-of-00002", "data/train-00001-of-00002", "data/test-00000-of-00001"),
     ("en/train_sft/0000", "en/train_sft/0001", "en/test_sft/0000")],
)  # fmt: skip
def test_shards_are_joined_and_the_test_part_scores(names, tmp_path):
    records = pd.DataFrame(TABLE).to_dict("records")
    for start, name in zip((0, 30, 60), names, strict=True):
        saved(tmp_path / f"{name}.parquet", records[start : start + 30])
    found = read(tmp_path, "label")
    assert found.table.rows.text("text") == TABLE["text"][:60]
    assert len(read_test(tmp_path, DataOptions(label=["label"]), found).labels) == 30


def test_several_training_parts_are_asked_about(tmp_path):
    for name in ("train_a", "train_b", "test_a"):
        saved(tmp_path / f"{name}.jsonl", pd.DataFrame(TABLE).to_dict("records"))
    with pytest.raises(InputError, match="'train_a', 'train_b'.*--part"):
        read(tmp_path, "label")
    assert [
        bool(read(tmp_path, "label", part=name).table.whole.test_part) for name in ("train_a", "train_b")
    ] == [True, False]


def test_declared_classes_keep_their_names_and_case_when_nested(tmp_path):
    declared = {"_type": "ClassLabel", "names": ["A", "a", "b"]}
    features = {"meta": {"grade": declared}, "listed": {"_type": "List", "feature": declared}}
    numbers = [row % 4 - 1 for row in range(90)]
    table = pa.table(
        {"size": TABLE["size"], "meta": [{"grade": n} for n in numbers], "listed": [[n] for n in numbers]}
    )
    described = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(table.replace_schema_metadata(described), tmp_path / "a.parquet")
    for name in ("meta.grade", "listed"):
        voting = read(tmp_path / "a.parquet", name).voting
        assert voting.task.class_names == ["A", "a", "b"]
        assert voting.votes.label.tolist() == [n for n in numbers if n >= 0]
