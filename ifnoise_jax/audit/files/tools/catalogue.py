"""Every labelling tool whose export is known by its columns. A new one is a file, and a line here."""

import collections
import contextlib
from collections.abc import Iterator, Sequence

from ....errors import InputError, require_known
from ..sheets import OwnVotes, Sheet, cell_text, counted, folded, listed
from ..voting import UNNAMED, label_text
from . import argilla, doccano, label_studio, mechanical_turk, prodigy, sagemaker
from .interface import REJECTED, VERIFIED, Export, Reader, Response

READERS: tuple[Reader, ...] = (
    label_studio.read_tasks,
    label_studio.read_annotations,
    mechanical_turk.read,
    sagemaker.read,
    prodigy.read,
    argilla.read,
    doccano.read,
)


@contextlib.contextmanager
def _as_exported(sheet: Sheet) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{sheet.path} has a labelling tool's columns, but not as the tool fills them ({error!r})"
        ) from None


def recognise(sheet: Sheet) -> Sheet:
    """The same sheet, with what its tool's reader makes of it."""
    with _as_exported(sheet):
        sheet.export = export = next(filter(None, (read(sheet) for read in READERS)), None)
    if export:
        sheet.cells = dict(export.cells or sheet.cells)
        sheet.id_column = next((name for name in export.id_columns if name in sheet.cells), None)
    return sheet


def question_asked(sheet: Sheet, labels: Sequence[str], spans: bool = False) -> str | None:
    """None where `labels` are plain columns."""
    export: Export | None = sheet.export
    if export is None:
        return None
    if spans and not export.span_questions:
        return None
    known = {
        folded(name): each for name, each in (export.span_questions if spans else export.questions).items()
    }
    if labels and not all(folded(name) in known for name in labels):
        for name in (name for name in labels if not sheet.find(name) and folded(name) not in known):
            require_known(
                f"question or column in {sheet.path.name}:", name, {**export.questions, **sheet.cells}
            )
        return None
    asked = list(dict.fromkeys([known[folded(name)] for name in labels] or known.values()))
    if not (spans or labels) and export.span_questions and len(asked) != 1:
        raise InputError(
            f"{sheet.path}, from {export.tool}, marks spans of its texts; add --task tokens, or name "
            "another question with --label"
        )
    if len(asked) != 1:
        found = f"several questions ({listed(asked)})" if asked else "no answers that choose a class"
        raise InputError(f"{sheet.path}, from {export.tool}, has {found}; name one with --label")
    return asked[0]


def _as_yes_or_no(answer: Response) -> Response:
    if answer.status not in ("", REJECTED):
        return answer
    return answer._replace(label={label_text(answer.label): int(not answer.status)}, status="")


def exported_votes(
    sheet: Sheet, question: str, notes: list[str], as_text: bool = True
) -> tuple[OwnVotes, set[int]]:
    """The votes that count, and the lines that were verified. On those, the verified answer stands alone."""
    with _as_exported(sheet):
        answers = list(sheet.export.answers(question))
        if as_text:
            answers = [each._replace(label=label_text(each.label)) for each in answers]
            answers = [each for each in answers if each.label.strip() or each.status not in ("", VERIFIED)]
        elif sheet.export.asks_singly:
            answers = [*map(_as_yes_or_no, answers)]
    verified = {each.line for each in answers if each.status == VERIFIED}
    kept = [each for each in answers if each.status == (VERIFIED if each.line in verified else "")]
    names = [cell_text(each.annotator).strip() or UNNAMED for each in kept]
    statuses = collections.Counter(each.status for each in answers if each.status not in ("", VERIFIED))
    notes.append(
        f"Read {sheet.path.name} as an export of {sheet.export.tool}: {counted(len(kept), 'vote')} on "
        f"{question!r} from {counted(len(set(names)), 'annotator')}."
        + "".join(f" Left out {count:,} that were {status}." for status, count in statuses.items())
        + (
            f" Trusted the answer {VERIFIED}, and no other, on {counted(len(verified), 'row')}."
            * bool(verified)
        )
        + sheet.export.caveat
    )
    return OwnVotes([each.line for each in kept], names, [each.label for each in kept]), verified
