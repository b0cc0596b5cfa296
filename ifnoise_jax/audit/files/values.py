"""Numbers and dates as people type them. Where a spelling has two readings, the user is asked."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from ...errors import InputError
from .sheets import Sheet

GAPS = frozenset(
    ("", "na", "n/a", "nan", "null", "none", "nat", "<na>", "?", "-", "–", "—", ".", "#n/a", "\\n")
)
_GAPS = pa.array(list(GAPS), pa.large_string())
DECIMAL_MARKS = {"point": ".", "comma": ","}

_DECORATION = "[\\s\u00a0\u202f'’$€£¥₹%]"
_PLAIN = r"^-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?$"
_EXACT = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_TWO_READINGS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_NUMBER = {
    ".": r"[-+]?(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d*)?|\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?",
    ",": r"[-+]?(?:[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?|\d+,?\d*|,\d+)(?:[eE][-+]?\d+)?",
}
_WITH_UNIT = (
    r"^(?:(?P<before>[A-Z]{3}|Rs\.?|R\$|US\$|kr\.?)\s)?\s*(?P<amount>[-+−]?[\d.,][\d.,\s]*?)\s*"
    r"(?P<after>[A-Za-zµμ°ΩА-яł円元][A-Za-zµμ°ΩА-яł/²³.]{0,9})?$"
)
_TIME = r"^(?P<sign>-)?(?P<h>\d{1,6}):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))?\s*(?P<half>[ap]\.?m\.?)?$"
_SERIAL = r"^[1-7]\d{4}(?:[.,]\d+)?$"  # a spreadsheet's count of days, from 1927 to 2119
_SERIAL_OF_1970 = 25569
_EPOCH = pd.Timestamp(0, tz="UTC").as_unit("ms")
_YEAR_LAST = r"^(\d{1,2})[-/.](\d{1,2})[-/.](?:\d{4}|\d{2})(?:\D|$)"
_YEAR_FIRST = r"^\d{4}[-/.]\d{1,2}[-/.]\d{1,2}(?:\D|$)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_WORDED = rf"^(?:[a-z]+,? )?(?:{_DAY}[- ]{_MONTH}|{_MONTH} {_DAY}),?[- ]\d{{2,4}}(?:\D|$)"


class Conventions(NamedTuple):
    """What the user said of a file's spelling, for when the file does not show it."""

    decimal: str | None = None  # point or comma
    dates: str | None = None  # dmy or mdy


def filled_cells(sheet: Sheet, name: str) -> pd.Series:
    """A column's cells that are no gap, trimmed, and indexed by row."""
    cells = compute.utf8_trim_whitespace(pa.array(sheet.text(name), pa.large_string()))
    filled = compute.invert(compute.is_in(compute.utf8_lower(cells), _GAPS))
    return pd.Series(pd.arrays.ArrowStringArray(cells.filter(filled)), np.flatnonzero(filled))


def are_plain_numbers(cells: pd.Series) -> bool:
    return compute.all(compute.match_substring_regex(pa.array(cells.array), _PLAIN), min_count=0).as_py()


def as_numbers(cells: Sequence[str]) -> list[float | None] | None:
    """Only if nothing is lost: `007`, a 20-digit id, and `3.1` beside `3.10` stay text."""
    if not any(cells) or not all(_EXACT.fullmatch(cell) for cell in cells if cell):
        return None
    kind = int if all(cell.lstrip("-").isdecimal() for cell in cells if cell) else float
    numbers = [kind(cell) if cell else None for cell in cells]
    return numbers if len(set(numbers)) == len(set(cells)) else None


def split_units(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """`12.5 kg` and `USD 12.50` as the amount and the unit, which is empty where a cell has none."""
    found = cells.str.extract(_WITH_UNIT)
    return found["amount"].fillna(cells), found["before"].fillna(found["after"]).fillna("").str.lower()


def _bare(cells: pd.Series) -> pd.Series:
    signed = cells.str.normalize("NFKC").str.replace("−", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    signed = signed.str.replace(r"^(.*\d)-$", r"-\1", regex=True)
    return signed.str.replace(_DECORATION, "", regex=True)


def _marks_shown(bare: pd.Series) -> list[str]:
    """The decimal marks under which alone some cell is a number, the commonest first."""
    point, comma = (bare.str.fullmatch(_NUMBER[mark]) for mark in ".,")
    counts = {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}
    return sorted((mark for mark in counts if counts[mark]), key=lambda mark: -counts[mark])


def _decimal_mark(sheet: Sheet, name: str, bare: pd.Series, conventions: Conventions) -> str:
    """By the column's own cells, else by the user's word, else by the other columns."""
    if shown := _marks_shown(bare):
        return shown[0]
    doubtful = bare[bare.str.fullmatch(_TWO_READINGS)]
    if conventions.decimal or doubtful.empty:
        return DECIMAL_MARKS[conventions.decimal or "point"]
    if sheet.separator != ";" and not doubtful.str.contains(",").any():
        return "."
    elsewhere = {mark for other in sheet.cells for mark in _marks_shown(_bare(filled_cells(sheet, other)))}
    if len(elsewhere) == 1:
        return elsewhere.pop()
    raise InputError(
        f"{doubtful.iloc[0]!r} on line {sheet.lines[doubtful.index[0]]} of {sheet.path} (column {name!r}) "
        "may be a decimal or thousands; say which mark is the decimal with --decimal point or --decimal comma"
    )


def _spread(values: Iterable[float], rows: pd.Index, num_rows: int) -> np.ndarray:
    column = np.full(num_rows, np.nan)
    column[rows] = values
    return np.where(np.abs(column) < 1e30, column, np.nan)


def numbers_of(sheet: Sheet, name: str, cells: pd.Series, conventions: Conventions) -> np.ndarray:
    """[N], NaN where a cell is a gap or no number. Currency signs and thousands' marks are dropped."""
    if are_plain_numbers(cells) and sheet.separator != ";" and conventions.decimal != "comma":
        return _spread(cells.astype("float64[pyarrow]"), cells.index, len(sheet))
    bare = _bare(cells)
    numeric = bare[bare.str.fullmatch(_NUMBER["."]) | bare.str.fullmatch(_NUMBER[","])]
    mark = _decimal_mark(sheet, name, numeric, conventions) if 2 * len(numeric) >= len(bare) else "."
    other = "," if mark == "." else "."
    follows = numeric.str.fullmatch(_NUMBER[mark])
    plainest = (
        numeric.str.replace(other, "").where(follows, numeric.str.replace(mark, "")).str.replace(",", ".")
    )
    scale = np.where(cells[numeric.index].str.endswith("%"), 0.01, 1)
    return _spread([float(text) for text in plainest] * scale, numeric.index, len(sheet))


def _day_first(sheet: Sheet, name: str, cells: pd.Series, conventions: Conventions) -> bool:
    parts = np.array([re.findall(_YEAR_LAST, cell)[0] for cell in cells], int)
    day_first, month_first = parts.max(0) > 12
    if day_first != month_first:
        return bool(day_first)
    if not day_first and (conventions.dates or (parts[:, 0] == parts[:, 1]).all()):
        return conventions.dates == "dmy"
    row = (parts[:, 0] != parts[:, 1]).argmax()
    remedy = (
        "the column has both orders, so retype it in one"
        if day_first
        else "say which with --dates dmy or mdy"
    )
    raise InputError(
        f"{cells.iloc[row]!r} on line {sheet.lines[cells.index[row]]} of {sheet.path} (column {name!r}) "
        f"may have the day or the month first; {remedy}"
    )


def looks_like_time(cells: pd.Series) -> pd.Series:
    return cells.str.lower().str.match(_TIME)


def hours_of(cells: pd.Series, num_rows: int) -> np.ndarray:
    """[N] times of day or durations, NaN where a cell is a gap or neither."""
    parts = cells[looks_like_time(cells)].str.lower().str.extract(_TIME).replace("", None)
    hours, minutes, seconds = (parts[name].fillna("0").astype(float).to_numpy() for name in "hms")
    half = parts["half"].fillna("").str[:1].to_numpy(str)
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "p")) + minutes / 60 + seconds / 3600
    return _spread(np.where(parts["sign"].isna(), hours, -hours), parts.index, num_rows)


def looks_like_serial(cells: pd.Series) -> pd.Series:
    return cells.str.match(_SERIAL)


def looks_like_date(cells: pd.Series) -> pd.Series:
    dated = cells.str.match(_YEAR_LAST) | cells.str.match(_YEAR_FIRST) | cells.str.match(_WORDED, case=False)
    return dated & (cells.str.len() < 48)


def dates_of(sheet: Sheet, name: str, cells: pd.Series, conventions: Conventions) -> np.ndarray:
    """[N] days since 1970 in UTC, NaN where a cell is a gap or no date."""
    dated = cells[looks_like_date(cells)]
    year_last = dated.str.match(_YEAR_LAST)
    column = np.full(len(sheet), np.nan)
    serials = cells[looks_like_serial(cells)]
    column[serials.index] = serials.str.replace(",", ".").astype(float) - _SERIAL_OF_1970
    for part in (dated[year_last], dated[~year_last]):
        if not part.empty:
            day_first = bool(year_last[part.index[0]]) and _day_first(sheet, name, part, conventions)
            moments = pd.to_datetime(part, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
            column[part.index] = (moments.dt.as_unit("ms") - _EPOCH) / np.timedelta64(1, "D")
    return column
