"""An export edits the user's file. All but the changed labels and our columns come back as they were."""

import json
import tempfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from ifnoise_jax import load_run
from tests.helpers import read_rows, tickets, write_table

pytestmark = pytest.mark.usefixtures("no_fitting")
ROWS = 30
FEW = settings(max_examples=6, suppress_health_check=list(HealthCheck), phases=[Phase.generate])

texts = st.lists(
    st.sampled_from([*'",;|\n <é猫😀', "007", "1.10", "NA", "true", "[1]"]), min_size=1, max_size=3
).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**64), 2**64) | st.floats(-1e9, 1e9) | texts,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "b.c", "id"]), inner, max_size=2)
    ),
    max_leaves=4,
)
ids = st.sampled_from([str, "{:04}".format, "{}.10".format, lambda row: 2**63 + row, int])


def rows_with(extra):
    table = tickets(ROWS)
    return [
        {"id": f"r{row}", "size": table["size"][row], "label": table["label"][row]} | extra(row)
        for row in range(ROWS)
    ]


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def read_lines(path):
    return [*map(json.loads, Path(path).read_text("utf-8").split("\n")[:-1])]


def write_book(path, rows):
    book = openpyxl.Workbook()
    for line in [[*rows[0]], *([*row.values()] for row in rows)]:
        book.active.append(line)
    book.save(path)


def read_book(path):
    header, *lines = openpyxl.load_workbook(path).active.values
    return [dict(zip(header, line, strict=True)) for line in lines]


def write_parquet(path, rows):
    columns = pd.DataFrame(rows).to_dict("series")
    parquet.write_table(pa.table(columns), path)


FORMATS = {
    ".jsonl": (write_lines, read_lines, values),
    ".json": (
        lambda path, rows: path.write_text(json.dumps(rows)),
        lambda path: json.loads(path.read_bytes()),
        values,
    ),
    ".parquet": (
        write_parquet,
        lambda path: parquet.read_table(path).to_pylist(),
        st.fixed_dictionaries({"a": st.lists(texts), "b": st.none() | texts}),
    ),
    ".xlsx": (
        write_book,
        read_book,
        texts | st.integers(0, 999) | st.booleans() | st.dates().filter(lambda day: day.year > 1900),
    ),
    ".csv": (lambda path, rows: write_table(path, pd.DataFrame(rows).to_dict("list")), read_rows, texts),
    ".tsv": (
        lambda path, rows: write_table(path, pd.DataFrame(rows).to_dict("list"), "\t"),
        lambda path: read_rows(path, "\t"),
        texts,
    ),
}


@pytest.mark.parametrize("suffix", FORMATS)
@FEW
@given(data=st.data())
def test_a_table_comes_back_with_every_value_and_type(suffix, data, ifnoise, tmp_path):
    write, read, cells = FORMATS[suffix]
    name, notes = data.draw(ids), data.draw(st.lists(cells, min_size=3, max_size=3))
    if suffix == ".xlsx" and name(0) == 2**63:
        name = str  # a workbook cannot hold those as numbers
    folder = Path(tempfile.mkdtemp(dir=tmp_path))
    source, out = folder / f"data{suffix}", folder / f"out{suffix}"
    write(
        source, rows_with(lambda row: {"id": name(row), "note": notes[row % 3], "flagged": f"mine {row % 2}"})
    )
    ifnoise("train", source, "--label", "label", "--id", "id", "--out", folder / "run")
    ifnoise("export", folder / "run", "--out", out, "--changes", "reviewed")
    before, after = read(source), read(out)
    assert repr([dict([*new.items()][: len(old)]) for old, new in zip(before, after, strict=True)]) == repr(
        before
    )


@FEW
@given(
    gap=st.sampled_from([" ", "\t", "  "]),
    end=st.sampled_from(["\n", "\r\n"]),
    above=st.sampled_from([[], ["# sent_id = 7"], ["-DOCSTART- -X- O", ""]]),
    blanks=st.integers(1, 2),
    word=st.sampled_from(["#", "é😀", "=1", "007", '"']),
    tags=st.sampled_from([("B-PER", "I-PER"), ("B-PER", "E-PER"), ("I-PER", "I-PER")]),
)
def test_tagged_text_comes_back_byte_for_byte(gap, end, above, blanks, word, tags, ifnoise, tmp_path):
    folder, lines = Path(tempfile.mkdtemp(dir=tmp_path)), []
    for number in range(ROWS):
        words = [("Ann", "NNP", tags[0]), ("Lee", "NNP", tags[1]), (word, "X", "O"), (f"w{number}", "X", "O")]
        lines += [*above, *map(gap.join, words), *[""] * blanks]
    (folder / "a.conll").write_bytes(text := end.join(lines).encode())
    ifnoise("train", folder / "a.conll", "--encoder", "none", "--out", folder / "run")
    ifnoise("export", folder / "run", "--out", folder / "same.conll")
    assert (folder / "same.conll").read_bytes() == text
    load_run(folder / "run").review({"1": "O O O O"})
    ifnoise("export", folder / "run", "--out", folder / "new.conll", "--changes", "reviewed")
    assert (folder / "new.conll").read_bytes() == text.replace(tags[0].encode(), b"O", 1).replace(
        tags[1].encode(), b"O", 1
    )


def trained(ifnoise, extra, *flags):
    write_lines("data.jsonl", rows := rows_with(extra))
    ifnoise(
        "train", "data.jsonl", "--label", "label", "--id", "id", "--encoder", "none", "--out", "run", *flags
    )
    return rows


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".csv"])
def test_another_format_keeps_what_it_cannot_hold_as_text(suffix, ifnoise):
    rows = trained(
        ifnoise, lambda row: {"id": 2**64 + row, "version": "1.10", "meta": {"site": {"a": [1]}, "empty": {}}}
    )
    ifnoise("export", "run", "--out", out := Path(f"out{suffix}"))
    found = FORMATS[suffix][1](out)
    assert [(row["id"], row["version"]) for row in found] == [(str(row["id"]), "1.10") for row in rows]
    assert json.loads(found[0].get("meta") or found[0]["meta.site.a"]) in (rows[0]["meta"], [1])


def test_a_cell_too_long_for_a_workbook_and_an_input_as_the_output_are_refused(ifnoise, refused):
    write_lines("model.jsonl", rows_with(lambda row: {"predicted_label": "bug"}))
    write_lines("test.jsonl", rows_with(lambda row: {"note": "x"}))
    trained(
        ifnoise,
        lambda row: {"note": "x" * (40_000 if row == 3 else 5)},
        "--predictions",
        "model.jsonl",
        "--test",
        "test.jsonl",
    )
    assert (
        "40,000 characters" in refused("export", "run", "--out", "out.xlsx") and not Path("out.xlsx").exists()
    )
    for name in ("data.jsonl", "model.jsonl", "test.jsonl"):
        before = Path(name).read_bytes()
        assert (
            "a new file" in refused("export", "run", "--out", name, "--overwrite")
            and Path(name).read_bytes() == before
        )
