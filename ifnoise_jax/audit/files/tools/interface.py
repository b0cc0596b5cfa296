"""What every labelling tool's reader gives."""

import contextlib
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from ..sheets import Sheet

VERIFIED, SKIPPED, REJECTED = "marked as ground truth", "skipped", "rejected"


class Response(NamedTuple):
    line: int  # its place in the sheet
    annotator: Any
    label: Any  # a cell, which may be a list
    status: str = ""  # a plain vote has none


class Export(NamedTuple):
    tool: str
    questions: Mapping[str, str]  # each name that --label may give, and the question that it stands for
    answers: Callable[[str], Iterable[Response]]  # to one question
    bookkeeping: Collection[str]  # columns that say nothing of the example
    id_columns: Collection[str] = ("id",)  # the first that exists names the examples
    example_column: str | None = None  # where a line is one answer: what the lines of an example share
    cells: Mapping[str, Any] | None = None  # where they are not the file's own columns
    span_questions: Mapping[str, str] = {}  # like `questions`, for those whose answers are spans of the text
    text_column: str | None = None  # that its spans are of, where no usual name shows it
    counts_utf16: bool = False  # in offsets, as JavaScript does
    # (record, question, the label as its task spells it) -> None. It makes that the record's one answer.
    relabel: Callable[[dict[str, Any], str, Any], None] | None = None
    caveat: str = ""
    asks_singly: bool = False  # each answer is a yes or a no to one label


Reader = Callable[[Sheet], Export | None]  # None for a sheet that is not this tool's


def cells_of(sheet: Sheet, *names: str) -> list[Any]:
    """In each line, the first filled cell under any of `names`."""
    columns = [sheet.cells[name] for name in names if name in sheet.cells]
    return [next(filter(_is_filled, (each[line] for each in columns)), None) for line in range(len(sheet))]


def _is_filled(cell: Any) -> bool:
    return cell is not None and not (isinstance(cell, str) and not cell)


def nested(cell: Any) -> Any:
    """A list or an object, which a CSV file holds as JSON."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell.tolist() if hasattr(cell, "tolist") else cell
