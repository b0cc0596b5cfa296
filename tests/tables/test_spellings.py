"""However a table was saved, it is read as the clean file is, or refused with the cause."""

import datetime

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from ifnoise_jax import InputError
from ifnoise_jax.audit.files import limits
from ifnoise_jax.audit.files.formats.catalogue import format_of
from ifnoise_jax.audit.inputs.options import DataOptions
from ifnoise_jax.audit.loading.training_data import read_own

PRICES, KINDS, LABELS = [1250.5, 3.25, 40.75, 3.25], ["a", "b", "a", "b"], ["x", "y", "y", "007"]
DAYS = [datetime.date(2024, *day) for day in ((1, 2), (3, 25), (12, 1), (1, 2))]


def text(separator=",", price=str, day=str, header=("price", "day", "kind", "label"), end="\n"):
    rows = [header, *zip(map(price, PRICES), map(day, DAYS), KINDS, LABELS, strict=True)]
    return "".join(separator.join(row) + end for row in rows)


def read(path, content=None, **flags):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_own(path, DataOptions(label=["label"], **flags))


def assert_clean(found, folder):
    clean = read(folder / "clean.csv", text())
    np.testing.assert_allclose(found.features.dense, clean.features.dense, atol=1e-6)
    assert [found.voting.task.class_names[index] for index in found.voting.votes.label] == LABELS


SAVED = {
    "semicolons and decimal commas": text(";", lambda price: str(price).replace(".", ",")),
    "tabs": text("\t"),
    "byte-order mark and CRLF": "\ufeff" + text(end="\r\n"),
    "empty rows": text(end="\n\n,,,\n"),
    "a title": "Sales, spring\n\n" + text(),
    "a padded title": "Sales,,,\n" + text(),
    "letter case and spaces": text(", ", header=("Price ", "DAY", "Kind", "LABEL")),
    "currency and thousands": text(price=lambda price: f'"${price:,}"'),
    "full-width digits": text(price=lambda price: str(price).replace("5", "５")),
    "day first": text(day=lambda day: f"{day:%d.%m.%Y}"),
    "month first": text(day=lambda day: f"{day:%m/%d/%Y}"),
    "a totals row": text() + "Total,,,\n",
    "a units row": text().replace("\n", "\nEUR,,,\n", 1),
    "the header again": text().replace("40.75", "price,day,kind,label\n40.75"),
    "units in the cells": text(price=lambda price: f"{price} kg"),
    "currency codes": text(price=lambda price: f"USD {price:.2f}"),
    "date serials": text(day=lambda day: str((day - datetime.date(1899, 12, 30)).days)),
    "a stop after a category": text().replace(",a,", ",A.,", 1),
    "month names": text(day=lambda day: f"{day:%d %b %Y}"),
}


@pytest.mark.parametrize("how", SAVED)
def test_text_variants(how, tmp_path):
    assert_clean(read(tmp_path / "saved.CSV", SAVED[how]), tmp_path)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_typed_files_are_read_and_written_back(suffix, tmp_path):
    path, columns = (
        tmp_path / f"saved{suffix}",
        {"price": PRICES, "day": DAYS, "kind": KINDS, "label": LABELS},
    )
    if suffix == ".parquet":
        pd.DataFrame(columns).to_parquet(path)
    else:
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
            book.add_worksheet("About").write(0, 0, "Read me")
            page = book.add_worksheet("Data")
            page.write(0, 0, "Sales")
            for index, (name, cells) in enumerate(columns.items()):
                page.write_column(2, index + 1, [name, *cells])
    found = read(path)
    assert_clean(found, tmp_path)
    format_of(path).annotate(
        path, found.table.whole, {"suggested_label": ["=1+1"] * 4, "flagged": [True] * 4}
    )
    assert_clean(read(path), tmp_path)
    assert read(path).table.whole.text("suggested_label") == ["=1+1"] * 4


@pytest.mark.parametrize(
    "content, message",
    [
        ("day,label\n01/02/2024,x\n03/04/2024,y\n", "'01/02/2024' on line 2 .* --dates"),
        ("price;label\n1,234;x\n2,500;y\n", "'1,234' on line 2 .* --decimal"),
        (text() + "1,2\n", "line 6 .* has 2 cells"),
        (text() + '"1,2\n', "line 6 .* quotation mark"),
        (text().encode("utf-16"), "not UTF-8.*--encoding"),
        (text(header=("price", "day", "price", "label")), "two columns called 'price'"),
        (text(header=("price", "day", "kind", "lable")), "did you mean 'lable'"),
        ("price,label\n", "a header but no rows"),
        ("", "is empty"),
        (text().partition("\n")[2], "header .* seems to be missing.*--no-header"),
    ],
)
def test_the_cause_is_named(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "saved.csv", content)


def test_the_user_settles_an_ambiguity(tmp_path):
    content = "day,label\n01/02/2024,x\n02/01/2024,y\n"
    day_first, month_first = (
        read(tmp_path / "saved.csv", content, dates=order).features.dense[:, 0] for order in ("dmy", "mdy")
    )
    assert day_first[0] > day_first[1] and month_first[0] < month_first[1]


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="past the limit of 3 rows"):
        read(tmp_path / "saved.csv", text())


@pytest.mark.parametrize(
    "content, flags",
    [
        (
            text(header=("prié", "day", "kind", "label")).replace("prié", "price").encode("utf-16"),
            {"encoding": "utf-16"},
        ),
        (("Café\n" + text()).encode("cp1252"), {"encoding": "cp1252"}),
        (text("~"), {"separator": "~"}),
        ("label,label,a,b\n" + text(), {"header_line": 2}),
    ],
)
def test_a_flag_says_how_a_file_is_written(content, flags, tmp_path):
    assert_clean(read(tmp_path / "saved.csv", content, **flags), tmp_path)


def test_a_dropped_row_is_named_and_can_be_kept(tmp_path):
    assert "line 6 of saved.csv as totals" in read(tmp_path / "saved.csv", SAVED["a totals row"]).notes[0]
    assert len(read(tmp_path / "saved.csv", keep_rows=True).ids) == 5


def test_a_class_called_total_is_no_totals_row(tmp_path):
    assert len(read(tmp_path / "saved.csv", "label,x\ntotal,1.5\npartial,2.5\ntotal,4\n").ids) == 3


def test_a_cell_of_several_lines_is_one_cell(tmp_path):
    rows = [f'"Hi Sam,\nthe parcel {number} is late,\nthanks",{"xy"[number % 2]}\n' for number in range(12)]
    assert len(read(tmp_path / "mail.csv", "text,label\n" + "".join(rows), encoder=["none"]).ids) == 12


def test_stray_quotes_in_a_quoted_file_are_refused_by_line(tmp_path):
    lines = [f"word {number},{'xy'[number % 2]}" for number in range(12)]
    lines[0], lines[3], lines[8] = '"a, b",x', '"open,y', 'shut 27",x'
    with pytest.raises(InputError, match="line 5 .*--quotes"):
        read(tmp_path / "saved.csv", "\n".join(["text,label", *lines]))
