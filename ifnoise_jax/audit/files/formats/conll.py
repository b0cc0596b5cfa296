"""CoNLL: a word a line, with its tags beside it, and a blank line after each sentence.

It is read as a row a sentence. The columns are called 1, 2, 3..., and each cell is a list.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ....errors import InputError
from ..limits import read_text, require_size, write_text
from ..sheets import ReaderOptions, Sheet, counted, row_numbers

SUFFIXES = (".conll", ".bio", ".iob", ".iob2")
DOCUMENT = "document"
_NEW_DOCUMENT = "-DOCSTART-"
_COMMENT = re.compile(r"# +\S[^\t]*=")  # as in `# sent_id = 7`; a # alone is a word


class ConllSource(NamedTuple):
    lines: list[str]
    encoding: str | None


def read_conll(path: Path, opening: ReaderOptions) -> Sheet:
    lines = re.split(r"\r\n?|\n", read_text(path, opening.encoding).removeprefix("\ufeff"))
    sentences: list[list[list[str]]] = []
    first_lines = []
    documents = []
    document = 0
    is_open = False
    for number, line in enumerate(lines, 1):
        line = line.strip(" \t")
        if not line.strip() or line.startswith(_NEW_DOCUMENT) or (not is_open and _COMMENT.match(line)):
            is_open = False
            document = document + line.startswith(_NEW_DOCUMENT)
            continue
        cells = re.split(r" *\t[ \t]*" if "\t" in line else " +", line)
        if not is_open:
            is_open = True
            sentences.append([])
            first_lines.append(number)
            documents.append(document)
        sentences[-1].append(cells)
        if len(cells) != len(sentences[0][0]):
            raise InputError(
                f"line {number} of {path} has {counted(len(cells), 'column')}, and line {first_lines[0]} has "
                f"{len(sentences[0][0])}; each line must hold one word and its tags"
            )
    if not sentences:
        raise InputError(f"{path} holds no words")
    require_size(path, len(sentences), 1)
    columns: dict[str, Any] = {"id": row_numbers(len(sentences))} | (
        {DOCUMENT: documents} if document else {}
    )
    for place in range(len(sentences[0][0])):
        columns[str(place + 1)] = [[cells[place] for cells in sentence] for sentence in sentences]
    separator = "\t" if "\t" in lines[first_lines[0] - 1].strip() else " "
    return Sheet(
        path, columns, first_lines, separator, source=ConllSource(lines, opening.encoding), id_column="id"
    )


def annotate_conll(path: Path, sheet: Sheet, added: Mapping[str, Sequence[Any]]) -> None:
    """Each word's line gets its suggested tag."""
    lines = list(sheet.source.lines)
    for first, tags in zip(sheet.lines, added["suggested_label"], strict=True):
        for place, tag in enumerate(tags.split(), first - 1):
            lines[place] = lines[place].rstrip(" \t") + ("\t" if "\t" in lines[place].strip() else " ") + tag
    write_text(path, "\n".join(lines), sheet.source.encoding)


def write_conll(path: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    """Of the columns whose cells are lists."""
    by_word = [cells for cells in columns.values() if isinstance(cells[0], list)]
    if len(by_word) < 2:
        raise InputError(f"a {path.suffix} file holds a tag for each word, and this run has none; use .csv")
    lines = []
    before = 0
    for row, document in enumerate(columns.get(DOCUMENT) or [0] * len(by_word[0])):
        if document != before:
            lines += ["\t".join([_NEW_DOCUMENT, *"O" * (len(by_word) - 1)]), ""]
        words = zip(*(cells[row] for cells in by_word), strict=True)
        lines += [
            *("\t".join(re.sub(r"[\t\r\n]", " ", cell).strip(" ") or "_" for cell in word) for word in words),
            "",
        ]
        before = document
    write_text(path, "\n".join(lines) + "\n")
