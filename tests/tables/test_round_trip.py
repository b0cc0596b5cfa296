"""Whatever we write, we read back the same."""

import csv
import datetime
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from ifnoise_jax.audit.files.escaping import escaped, unescaped
from ifnoise_jax.audit.files.formats.catalogue import format_of, read_table, writer_for
from ifnoise_jax.audit.files.sheets import ReaderOptions
from tests.helpers import column, metrics_of, read_rows, tickets, write_table

PIECES = [*"=+-@'\",;|\t\n\r <>&\\{}é猫\u2028\x1b", "_x0041_", "007", "1,5", "NA", "{=1}", "word", "😀"]
awkward = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
SUFFIXES = [".csv", ".tsv", ".csv.gz", ".jsonl", ".json", ".jsonl.gz", ".parquet", ".xlsx"]


@given(awkward)
@settings(max_examples=300)
def test_escaping_is_undone_and_leaves_no_formula(text):
    assert unescaped(escaped(text)) == text
    assert not escaped(text).lstrip().startswith(("=", "@"))


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rows=st.lists(st.tuples(awkward, awkward, awkward), min_size=1, max_size=6))
def test_a_checked_copy_reads_back_equal(suffix, rows, tmp_path):
    first, second, third = map(list, zip(*rows, strict=True))
    columns = {"text": first, "label": [f"k{row % 2}" for row in range(len(rows))], "given_label": second}
    path, copy, opening = tmp_path / f"data{suffix}", tmp_path / f"copy{suffix}", ReaderOptions(["label"])
    writer_for(path)(path, columns)
    sheet = read_table(path, opening)
    assert {name: sheet.text(name) for name in sheet.cells} == columns
    format_of(path).annotate(copy, sheet, {"suggested_label": third})
    again = read_table(copy, opening)
    assert {name: again.text(name) for name in again.cells} == {**columns, "suggested_label": third}


def test_signs_come_back_as_they_were(ifnoise, no_fitting):
    table = tickets()
    write_table("signs.csv", {"sign": ["+ve", "-ve", "=0"] * 30, "label": table["label"]})
    ifnoise("train", "signs.csv", "--label", "label", "--out", "run")
    assert column(read_rows("run/signs_checked.csv"), "sign")[:3] == ["'+ve", "'-ve", "'=0"]
    ifnoise("predict", "run", "run/signs_checked.csv", "--out", "predicted.csv")
    assert column(read_rows("predicted.csv"), "predicted_label") == table["label"]


def test_a_text_copy_keeps_its_title_totals_encoding_and_decimal_mark(ifnoise, no_fitting, tmp_path):
    table = tickets()
    lines = [
        f"{size:.2f};{label}".replace(".", ",")
        for size, label in zip(table["size"], table["label"], strict=True)
    ]
    (tmp_path / "a.csv").write_bytes("\r\n".join(["Café", "size;label", *lines, "Total;"]).encode("cp1252"))
    ifnoise("train", "a.csv", "--label", "label", "--encoding", "cp1252", "--out", "run")
    title, header, *body, total, _ = (
        (tmp_path / "run/a_checked.csv").read_bytes().decode("cp1252").split("\r\n")
    )
    assert (title, total) == ("Café", "Total;;;;;") and header.startswith("size;label;given_label")
    assert all(new.startswith(old) and "." not in new for old, new in zip(lines, body, strict=True))


@pytest.mark.parametrize("suffix", [".xlsx", ".xlsm"])
def test_a_workbooks_copy_differs_only_by_the_added_cells(suffix, ifnoise, no_fitting):
    table, name = tickets(), f"typed{suffix}"
    with xlsxwriter.Workbook(name) as book:
        page, hours = book.add_worksheet("Data"), book.add_format({"num_format": "[h]:mm", "bold": True})
        page.write_row(0, 0, ["size", "label", "flagged", "took", "double", "long"])
        for row, cells in enumerate(zip(table["size"], table["label"], strict=True), 1):
            page.write_row(row, 0, [*cells, "keep me"])
            page.write(row, 3, datetime.timedelta(hours=30 + row), hours)
            page.write_formula(row, 4, f"=2*A{row + 1}", None, 2 * cells[0])
        page.write(1, 5, "x" * 32_767)
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Data!$A$2:$A$9"})
        book.add_worksheet("Chart").insert_chart(0, 0, chart)
    assert "'took': times" in ifnoise("train", name, "--label", "label", "--out", "run")
    copy = f"run/typed_checked{suffix}"
    with zipfile.ZipFile(name) as before, zipfile.ZipFile(copy) as after:
        assert [part for part in before.namelist() if before.read(part) != after.read(part)] == [
            "xl/worksheets/sheet1.xml"
        ]
    for values_only in (True, False):
        old, new = (openpyxl.load_workbook(path, data_only=values_only)["Data"] for path in (name, copy))
        for cell in (cell for row in old for cell in row):
            assert (new[cell.coordinate].value, new[cell.coordinate].number_format) == (
                cell.value,
                cell.number_format,
            )
    assert [cell.value for cell in new[1]][6:] == [
        "given_label",
        "suggested_label",
        "error_probability",
        "flagged_2",
    ]
    ifnoise("train", copy, "--label", "label", "--out", "again")
    assert openpyxl.load_workbook(f"again/typed_checked_checked{suffix}")["Data"].max_column == 10


def test_an_arrow_copy_keeps_every_type(ifnoise, no_fitting):
    frame = pd.DataFrame(tickets()).drop(columns="text")
    frame = frame.assign(
        big=np.uint64(2**63) + np.arange(90, dtype="uint64"), small=np.float32(0.1), flagged="mine"
    )
    frame = frame.assign(
        at=pd.Timestamp("2024-03-01 08:30:15.000000001", tz="Asia/Tokyo"),
        label=pd.Categorical(frame["label"]),
    )
    frame.sample(frac=1, random_state=0).to_parquet("typed.parquet")
    ifnoise("train", "typed.parquet", "--label", "label", "--out", "run")
    before, after = parquet.read_table("typed.parquet"), parquet.read_table("run/typed_checked.parquet")
    assert after.select(before.column_names).equals(before) and after["flagged_2"].type == pa.bool_()
    assert pd.read_parquet("run/typed_checked.parquet").index.equals(pd.read_parquet("typed.parquet").index)


def test_a_json_copy_keeps_nested_values(ifnoise, no_fitting, tmp_path):
    table = tickets()
    records = [
        {"meta": {"size": size, "big": 2**70}, "label": label}
        for size, label in zip(table["size"], table["label"], strict=True)
    ]
    (tmp_path / "rows.json").write_text(json.dumps({"version": 3, "data": records}, indent=1))
    assert "'meta.size': numbers" in ifnoise("train", "rows.json", "--label", "label", "--out", "run")
    copy = json.loads((tmp_path / "run/rows_checked.json").read_text())
    assert copy["version"] == 3 and all(
        old.items() <= new.items() for old, new in zip(records, copy["data"], strict=True)
    )


def test_a_copy_that_cannot_be_written_costs_nothing_else(ifnoise, no_fitting, monkeypatch, tmp_path):
    def fail(table, path):
        path.write_bytes(b"half")
        raise pa.ArrowInvalid("no")

    pd.DataFrame(tickets()).drop(columns="text").to_parquet("data.parquet")
    monkeypatch.setattr(
        "ifnoise_jax.audit.files.formats.parquet.parquet",
        type("P", (), {**vars(parquet), "write_table": fail}),
    )
    assert "Could not write data_checked.parquet" in ifnoise(
        "train", "data.parquet", "--label", "label", "--out", "run"
    )
    assert metrics_of("run")["rows"] == 90 and not (tmp_path / "run/data_checked.parquet").exists()


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rows=st.lists(st.tuples(awkward, awkward), min_size=1, max_size=8), by_pandas=st.booleans())
def test_standard_csv_is_read_unchanged(separator, quoting, rows, by_pandas, tmp_path):
    first, last = map(list, zip(*rows, strict=True))
    columns = {"text": first, "label": [f"k{row % 2}" for row in range(len(rows))], "note": last}
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        if by_pandas:
            pd.DataFrame(columns).to_csv(
                file, sep=separator, quoting=quoting, index=False, lineterminator="\r\n"
            )
        else:
            lines = [list(columns), *zip(*columns.values(), strict=True)]
            csv.writer(file, delimiter=separator, quoting=quoting).writerows(lines)
    sheet = read_table(tmp_path / "a.csv", ReaderOptions(["label"]))
    assert {name: sheet.text(name) for name in sheet.cells} == columns


def test_a_formula_after_another_separator_is_quoted(tmp_path):
    writer_for(path := tmp_path / "a.csv")(path, {"text": ["x;=1+1", "a;b"]})
    assert path.read_text().split() == ["text", '"x;=1+1"', "a;b"]


def test_merged_cells_hold_for_their_rows_and_our_columns_join_the_table_or_filter(tmp_path):
    for kind in ("table", "filter"):
        page = (book := openpyxl.Workbook()).active
        for row in [("topic", "size"), ("a", 1.5), (None, 2.5), ("b", 3.5), (None, 4.5, "aside")]:
            page.append(row)
        if kind == "table":
            page.add_table(openpyxl.worksheet.table.Table(displayName="Tickets", ref="A1:B5"))
        else:
            page.merge_cells("A2:A3")
            page.auto_filter.ref = "A1:B5"
        book.save(path := tmp_path / f"{kind}.xlsx")
        sheet = read_table(path, ReaderOptions(["topic"]))
        assert sheet.text("topic") == ["a", "a" * (kind == "filter"), "b", ""]
        format_of(path).annotate(path, sheet, {"flagged": [True] * 4})
        page = openpyxl.load_workbook(path).active
        holder = page.tables["Tickets"] if kind == "table" else page.auto_filter
        assert holder.ref == "A1:D5"
        if kind == "table":
            assert (
                holder.column_names == [cell.value for cell in page[1]] and holder.autoFilter.ref == "A1:D5"
            )
