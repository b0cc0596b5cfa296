"""doccano: a file for each annotator. A folder of them is read with a column that names each line's file."""

from collections.abc import Iterator

from ..sheets import FILE_COLUMN, Sheet
from .interface import Export, Response, cells_of


def _has_its_comments(sheet: Sheet) -> bool:
    """They are lists, or blank. A plain table's column of that name may be the very text to learn from."""
    comments = sheet.text("Comments") if {"id", "Comments"} <= sheet.cells.keys() else []
    return bool(comments) and all(not cell or cell.startswith("[") for cell in comments)


def read(sheet: Sheet) -> Export | None:
    is_folder = FILE_COLUMN in sheet.cells
    column = "entities" if "label" not in sheet.cells and "relations" in sheet.cells else "label"
    if column not in sheet.cells or not (is_folder or _has_its_comments(sheet)):
        return None

    def answers(question: str) -> Iterator[Response]:
        for line, (name, label) in enumerate(
            zip(cells_of(sheet, FILE_COLUMN), sheet.cells[column], strict=True)
        ):
            tags = label.split("#") if isinstance(label, str) else []  # as its CSV joins them
            yield Response(line, name or "label", tags if len(tags) > 1 and all(tags) else label)

    example = "id" if is_folder else None
    questions = {column: column}
    own = ("Comments", FILE_COLUMN)
    return Export("doccano", questions, answers, own, example_column=example, span_questions=questions)
