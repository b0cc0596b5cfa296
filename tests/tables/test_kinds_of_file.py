"""The formats that labelled data comes in, and the small files that expand."""

import csv
import gzip
import io
import json
import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from PIL import Image
from pyarrow import parquet

from ifnoise_jax import train
from ifnoise_jax.audit.files.formats.catalogue import read_table, writer_for
from ifnoise_jax.audit.files.sheets import ReaderOptions
from tests.helpers import blobs, column, metrics_of, read_rows, tickets, write_table

pytestmark = pytest.mark.usefixtures("no_fitting")
TABLE = tickets()
NAMES = ["delivery", "billing", "bug"]


def save_dataset(folder, labelled=True, **columns):
    """As Hugging Face's save_to_disk does, with the classes as numbers."""
    features = {"label": {"names": NAMES, "_type": "ClassLabel"}}
    labels = [NAMES.index(name) if labelled else -1 for name in TABLE["label"]]
    table = pa.table(
        {**(columns or TABLE), "label": labels},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    Path(folder).mkdir(parents=True)
    with pa.ipc.new_stream(f"{folder}/data-0.arrow", table.schema) as stream:
        stream.write_table(table)
    Path(folder, "state.json").write_text(json.dumps({"_data_files": [{"filename": "data-0.arrow"}]}))
    Path(folder, "dataset_info.json").write_text(json.dumps({"features": features}))


@pytest.mark.parametrize(
    "name", ["a.jsonl", "a.json", "a.csv.gz", "a.jsonl.gz", "a.tsv", "a.xlsx", "a.parquet", "saved"]
)
def test_each_format_trains_tests_and_predicts(name, ifnoise):
    save_dataset(name) if name == "saved" else writer_for(Path(name))(Path(name), TABLE)
    ifnoise("train", name, "--label", "label", "--test", name, "--out", "run")
    assert metrics_of("run")["test_accuracy"] > 0.95
    (copy,) = Path("run").glob("*_checked*")
    out = Path("out" + "".join(Path(name).suffixes))
    ifnoise("predict", "run", copy, "--out", out, "--probabilities")
    predicted = read_table(out if out.suffix else out.rename("out.csv"), ReaderOptions())
    assert np.mean(np.array(predicted.text("predicted_label")) == TABLE["label"]) > 0.95
    totals = sum(np.array(predicted.text(f"probability_{each}"), float) for each in NAMES)
    np.testing.assert_allclose(totals, 1, atol=1e-5)


def test_a_saved_data_set_in_parts_tests_on_the_one_with_labels(ifnoise):
    for part in ("train", "validation", "test"):
        save_dataset(f"saved/{part}", labelled=part != "test")
    Path("saved/dataset_dict.json").write_text(json.dumps({"splits": ["train", "validation", "test"]}))
    assert "with 'validation' as its test set, and not 'test'" in ifnoise(
        "train", "saved", "--label", "label", "--out", "run"
    )
    assert metrics_of("run")["test_accuracy"] > 0.95


def test_images_held_in_a_saved_data_set(ifnoise):
    def picture(name):
        Image.new("RGB", (9, 9), tuple(200 * np.eye(3, dtype=int)[NAMES.index(name)])).save(
            stored := io.BytesIO(), "PNG"
        )
        return {"bytes": stored.getvalue(), "path": None}

    save_dataset("saved", photo=list(map(picture, TABLE["label"])))
    ifnoise(
        "train",
        "saved",
        "--label",
        "label",
        "--pixels",
        "--method",
        "auto",
        "--test",
        "saved",
        "--out",
        "run",
    )
    assert metrics_of("run")["test_accuracy"] == 1 and metrics_of("run")["columns"]["photo"] == "images"


def test_no_header(ifnoise, refused):
    pd.DataFrame(TABLE).to_csv("a.tsv", sep="\t", header=False, index=False)
    assert "seems to be missing" in refused("train", "a.tsv", "--label", "label")
    assert "seems to be missing" in refused("train", "a.tsv", "--label", "delivery")
    ifnoise("train", "a.tsv", "--label", 3, "--no-header", "--test", "a.tsv", "--out", "run")
    for name in ("a.tsv", "run/a_checked.tsv"):
        assert "Wrote 90 " in ifnoise(
            "predict", "run", name, "--no-header", "--out", "out.csv", "--overwrite"
        )


@pytest.mark.parametrize("changes", [{20: '"parcel late', 80: 'crash on my 27"'}, {20: '"Great" service'}])
def test_quotation_marks_in_a_tsv_lose_no_row(changes, ifnoise, refused):
    texts = [changes.get(row, text) for row, text in enumerate(TABLE["text"])]
    Path("a.tsv").write_text(
        "text\tlabel\n" + "".join(f"{a}\t{b}\n" for a, b in zip(texts, TABLE["label"], strict=True))
    )
    assert re.search("line 22 .* --quotes literal", refused("train", "a.tsv", "--label", "label"))
    ifnoise("train", "a.tsv", "--label", "label", "--quotes", "literal", "--out", "run")
    assert column(read_rows("run/a_checked.tsv", "\t"), "text") == texts


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.jsonl", b'{"label": 1}\n{"label": \n', "line 2 of a.jsonl is not valid JSON"),
        ("a.json", b"[1, 2]", "row 1 of a.json is not an object"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.json", b"[]", "no rows"),
        ("a.csv.gz", b"label,x\n", "not a gzip file"),
        ("a.csv.gz", gzip.compress(b"label,x\n" * 99)[:-9], "damaged"),
        ("a.parquet", b"PAR1", "not a Parquet file"),
        ("a.xlsx", b"PK", "not an xlsx workbook"),
        ("a.doc", b"", "unknown kind of file"),
    ],
    ids=range(9),
)
def test_a_broken_file_gets_one_line(name, content, message, refused):
    Path(name).write_bytes(content)
    assert message in refused("train", name, "--label", "label")


@pytest.mark.parametrize("nested", [False, True])
def test_a_parquet_file_that_repeats_one_long_text_is_refused(nested, refused):
    repeated = pa.DictionaryArray.from_arrays(np.zeros(400_000, "int32"), ["word " * 4000])
    repeated = pa.ListArray.from_arrays(np.arange(400_001, dtype="int32"), repeated) if nested else repeated
    parquet.write_table(
        pa.table({"text": repeated, "label": np.arange(400_000) % 2}), "a.parquet", store_schema=False
    )
    assert "unpacks to more than" in refused("train", "a.parquet", "--label", "label")


def test_other_small_files_that_expand_are_refused(refused):
    with xlsxwriter.Workbook("far.xlsx") as book:
        book.add_worksheet().write(1_048_575, 94, "note")
    assert "row 1,048,576 and column CQ" in refused("train", "far.xlsx", "--label", "label")
    with xlsxwriter.Workbook("shared.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["x" * 30_000] * 3000)
    Path("a.csv.gz").write_bytes(gzip.compress(b"," * 2**26, 6))
    for name in ("shared.xlsx", "a.csv.gz"):
        assert "unpacks to more than" in refused("train", name, "--label", "label")


def test_reading_and_checkpoints_change_nothing_global(tmp_path):
    before = csv.field_size_limit(), logging.getLogger("absl").level
    assert (
        len(
            read_table(write_table(tmp_path / "a.csv", {"a": ["x" * 2**18], "b": [1]}), ReaderOptions()).cell(
                "a", 0
            )
        )
        == 2**18
    )
    train(0, *blobs(), "ce", "linear", epochs=8, checkpoint_dir=tmp_path / "saved")
    assert (csv.field_size_limit(), logging.getLogger("absl").level) == before
