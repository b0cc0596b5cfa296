"""Mechanical Turk's batch results: a line for each assignment, with `Input.` and `Answer.` columns."""

from collections.abc import Iterator
from typing import Any

from ..sheets import Sheet, cell_text, flattened
from .interface import REJECTED, Export, Response, cells_of, nested

_PACKED = "Answer.taskAnswers"  # where a form's answers are one JSON cell
_ITS_OWN = (
    "HITId", "HITTypeId", "Title", "Description", "Keywords", "Reward", "CreationTime", "MaxAssignments",
    "RequesterAnnotation", "AssignmentDurationInSeconds", "AutoApprovalDelayInSeconds", "Expiration",
    "NumberOfSimilarHITs", "LifetimeInSeconds", "AssignmentId", "WorkerId", "AssignmentStatus",
    "AcceptTime", "SubmitTime", "AutoApprovalTime", "ApprovalTime", "RejectionTime", "RequesterFeedback",
    "WorkTimeInSeconds", "LifetimeApprovalRate", "Last30DaysApprovalRate", "Last7DaysApprovalRate",
    "Approve", "Reject",
)  # fmt: skip


def _forms(sheet: Sheet) -> list[dict[str, Any]]:
    """Each assignment's answers, by column."""
    names = [name for name in sheet.cells if name.startswith("Answer.") and name != _PACKED]
    return [
        {name: sheet.cells[name][line] for name in names}
        | dict(pair for form in nested(packed) or () for pair in flattened(form, "Answer."))
        for line, packed in enumerate(cells_of(sheet, _PACKED))
    ]


def read(sheet: Sheet) -> Export | None:
    if not {"HITId", "WorkerId"} <= sheet.cells.keys() or not any(forms := _forms(sheet)):
        return None
    names = list(dict.fromkeys(name for form in forms for name in form))
    # A group of radio buttons has a column of true and false for each, as in Answer.topic.billing.
    buttons = [
        name
        for name in names
        if name.count(".") > 1
        and {cell_text(form.get(name)).lower() for form in forms} <= {"true", "false", ""}
    ]
    groups = [name.rpartition(".")[0] for name in buttons]
    group_of = {name: group for name, group in zip(buttons, groups, strict=True) if groups.count(group) > 1}

    def label(form: dict[str, Any], question: str) -> Any:
        if question not in group_of.values():
            return form.get(question)
        pressed = (name for name in form if cell_text(form[name]).lower() == "true")
        return [name.rpartition(".")[2] for name in pressed if group_of.get(name) == question]

    def answers(question: str) -> Iterator[Response]:
        verdicts = zip(cells_of(sheet, "AssignmentStatus"), cells_of(sheet, "Reject"), strict=True)
        for line, (status, reason) in enumerate(verdicts):
            verdict = REJECTED if status == "Rejected" or reason else ""
            yield Response(line, sheet.cells["WorkerId"][line], label(forms[line], question), verdict)

    questions = {name: name for name in (*names, *group_of.values())} | group_of
    bookkeeping = [*_ITS_OWN, *names, _PACKED]
    return Export("Mechanical Turk", questions, answers, bookkeeping, ("Input.id", "HITId"), "HITId")
