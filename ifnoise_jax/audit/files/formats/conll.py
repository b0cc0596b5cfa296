"""CoNLL: a word a line, with its tags beside it, and a blank line after each sentence.

It is read as a row a sentence. The columns are called 1, 2, 3..., and each cell is a list.
"""

import collections
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ....errors import InputError, require_known
from ..limits import MAX_WORDS, read_text, require_size, write_text
from ..sheets import Edit, ReaderOptions, Sheet, counted, row_numbers
from ..word_tags import has_prefix, types_in

SUFFIXES = (".conll", ".conllu", ".bio", ".iob", ".iob2", ".bmes")
DOCUMENT = "document"
_NEW_DOCUMENT = "-DOCSTART-"
_COMMENT = re.compile(r"# +\S[^\t]*=")  # as in `# sent_id = 7`
_NO_WORD = re.compile(r"\d+[-.]\d+")  # CoNLL-U's number for a contraction, or for a word that is left out
_CELL = {
    True: re.compile(r"(?:^ +(?=\t)|[^\t ](?:[^\t]*[^\t ])?)"),
    False: re.compile(r"[^ ]+"),
}  # by whether it has tabs
_LINES_TO_SAMPLE = 20_000


class ConllSource(NamedTuple):
    lines: list[str]  # with their ends, and any byte-order mark
    encoding: str | None
    word_lines: list[list[int]]  # by sentence, from 0
    width: int
    words: str  # their column


def _bare(line: str) -> str:
    return line.removeprefix("\ufeff").rstrip("\r\n")


def _places(text: str, width: int) -> list[tuple[int, int]]:
    """Of each cell in a line. A word may be a space, and the last tag's type may hold some."""
    places = [each.span() for each in _CELL["\t" in text.rstrip()].finditer(text)]
    if len(places) == width + 1 and not text[slice(*places[0])].strip():
        return places[1:]
    if len(places) == width - 1 and text[0] in " \t":
        return [(0, 0), *places]
    if 0 < width < len(places) and "\t" not in text and has_prefix(text[slice(*places[width - 1])]):
        rest = [text[slice(*place)] for place in places[width:]]
        if not any(cell == "O" or has_prefix(cell) for cell in rest):
            return [*places[: width - 1], (places[width - 1][0], places[-1][1])]
    return places


def _cells(text: str, width: int) -> list[str]:
    cells = text.split("\t" if "\t" in text else " ")
    if len(cells) == width and "" not in cells and ("\t" not in text or " " not in text):
        return cells
    return [text[start:end] or " " for start, end in _places(text, width)]


def _sentences(path: Path, lines: Sequence[str]) -> Iterator[tuple[int, dict[int, list[str]]]]:
    """Each one's document, and its lines' cells."""
    sample = [
        text
        for line in lines[:_LINES_TO_SAMPLE]
        if (text := _bare(line)).strip() and not text.startswith(("#", _NEW_DOCUMENT))
    ]
    # A type's name may hold spaces, so only lines that end in a whole tag show the number of columns.
    whole = [text for text in sample if (last := text.split()[-1]) == "O" or has_prefix(last)]
    widths = collections.Counter(len(_places(text, 0)) for text in whole or sample)
    width = min(widths, key=lambda each: (-widths[each], each), default=2)
    tags = {_cells(text, width)[-1] for text in sample}
    document = 0
    sentence: dict[int, list[str]] = {}
    for number, line in enumerate([*lines, ""]):
        text = _bare(line)
        if not text.strip() or text.lstrip().startswith(_NEW_DOCUMENT):
            if sentence:
                yield document, sentence
            sentence = {}
            document += bool(text.strip())
            continue
        cells = _cells(text, width)
        if (
            text[0] == "#"
            and not sentence
            and (
                _COMMENT.match(text)
                or len(cells) != width
                or not (width == 1 or cells[-1] in tags or has_prefix(cells[-1]))
            )
        ):
            document += text.startswith("# newdoc")
        elif len(cells) != width:
            raise InputError(
                f"line {number + 1} of {path} has {counted(len(cells), 'column')}, and most have {width}; "
                "each line must hold one word and its tags"
            )
        elif not (width == 10 and _NO_WORD.fullmatch(cells[0])):
            sentence[number] = cells


def _words_column(path: Path, columns: Mapping[str, list[list[str]]], asked: str | None) -> str:
    """The first, unless that numbers the words or holds their tags."""
    if asked:
        require_known(f"column for --words in {path.name}:", asked, columns)
        return asked
    first = columns["1"]
    is_numbered = all(
        cells[0] in ("0", "1") and cells == [*map(str, range(int(cells[0]), int(cells[0]) + len(cells)))]
        for cells in first
    )
    return "2" if len(columns) > 1 and (is_numbered or types_in(first)) else "1"


def read_conll(path: Path, opening: ReaderOptions) -> Sheet:
    text = read_text(path, opening.encoding)
    if text.count("\n") - sum(map(text.count, ("\n\n", "\n\r\n", "\n#"))) > MAX_WORDS:
        raise InputError(f"{path} is past the limit of {MAX_WORDS:,} words; take a sample of it")
    lines = io.StringIO(text, newline="").readlines()
    if not (found := list(_sentences(path, lines))):
        raise InputError(f"{path} holds no words")
    require_size(path, len(found), 1)
    documents = [document for document, _ in found]
    by_column = zip(*(zip(*sentence.values(), strict=True) for _, sentence in found), strict=True)
    columns = {str(place): [*map(list, cells)] for place, cells in enumerate(by_column, 1)}
    word_lines = [list(sentence) for _, sentence in found]
    source = ConllSource(
        lines, opening.encoding, word_lines, len(columns), _words_column(path, columns, opening.words)
    )
    cells: dict[str, Any] = {"id": row_numbers(len(found))} | ({DOCUMENT: documents} if documents[-1] else {})
    separator = "\t" if "\t" in lines[word_lines[0][0]].strip() else " "
    return Sheet(
        path, cells | columns, [own[0] + 1 for own in word_lines], separator, source=source, id_column="id"
    )


def _with_cell(line: str, place: int, width: int, cell: str) -> str:
    """The line with the cell in that place, from 0, or after its last."""
    text = _bare(line)
    mark = line.startswith("\ufeff")
    if place < width:
        start, end = _places(text, width)[place]
        return line[: mark + start] + cell + line[mark + end :]
    return (
        line[:mark]
        + text.rstrip(" \t")
        + ("\t" if "\t" in text.rstrip() else " ")
        + cell
        + line[mark + len(text) :]
    )


def annotate_conll(path: Path, sheet: Sheet, added: Mapping[str, Sequence[Any]]) -> None:
    """A column of the file's own takes its new tags in place.

    Of any others, only the suggested tags are added.
    """
    source: ConllSource = sheet.source
    lines = list(source.lines)
    for name in (name for name in added if name.isdecimal() or name == "suggested_label"):
        place = int(name) - 1 if name.isdecimal() else source.width
        for numbers, tags in zip(source.word_lines, added[name], strict=True):
            if tags is not Edit.KEEP:
                for number, tag in zip(
                    numbers, tags.split() if isinstance(tags, str) else tags, strict=False
                ):
                    lines[number] = _with_cell(lines[number], place, source.width, tag)
    write_text(path, "".join(lines), source.encoding)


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
