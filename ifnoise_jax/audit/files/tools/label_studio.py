"""Label Studio. Its JSON has a task a row; JSON-MIN and CSV have an annotation a row."""

import functools
from collections.abc import Iterator
from typing import Any

from ..character_spans import parsed_span
from ..sheets import Sheet
from .interface import SKIPPED, VERIFIED, Export, Response, cells_of, nested

_SHORT_FORM = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement", "history")
_KINDS = ("choices", "taxonomy", "rating")


def _chosen(value: Any) -> list[Any]:
    """The labels in a result's value, or in a list of values."""
    if isinstance(value, list):
        return [label for each in value for label in _chosen(each)]
    if not isinstance(value, dict):
        return [] if value is None else [value]
    if not value.keys() & _KINDS:
        return [value]  # a span or a box
    paths = [*(value.get("choices") or ()), *(value.get("taxonomy") or ())]
    return [each if isinstance(each, str) else " > ".join(each) for each in paths] + _chosen(
        value.get("rating")
    )


def _name(person: Any) -> Any:
    return (person.get("email") or person.get("id")) if isinstance(person, dict) else person


def _as_value(kind: str, label: Any) -> dict[str, Any]:
    names = label if isinstance(label, list) else [label]
    if kind == "rating":
        return {kind: round(float(names[0]))}
    return {kind: [name.split(" > ") for name in names] if kind == "taxonomy" else names}


def _relabel(models: dict[str, dict[str, Any]], record: dict[str, Any], question: str, label: Any) -> None:
    """One annotation is left: the first that was not skipped, with its answers to other questions.

    `models` has a result of each question, to take the control's name and type from.
    """
    field = "completions" if "completions" in record else "annotations"
    done = [
        each for each in record.get(field) or () if not (each.get("was_cancelled") or each.get("skipped"))
    ]
    annotation = done[0] if done else {}
    results = annotation.get("result") or []
    old = [each for each in results if each.get("from_name") == question]
    blank = {
        name: models[question][name] for name in ("from_name", "to_name", "type") if name in models[question]
    }
    if "labels" in models[question]["value"]:
        kept = {parsed_span(each["value"]): each for each in old if len(each["value"].get("labels", ())) == 1}
        new = [kept.get(parsed_span(span)) or blank | {"value": span} for span in label]
    else:
        kind = next(kind for kind in _KINDS if kind in models[question]["value"])
        new = [(old or [blank])[0] | {"value": _as_value(kind, label)}] * bool(label != [])
    gone = {each.get("id") for each in old} - {None, *(each.get("id") for each in new)}
    others = [
        each
        for each in results
        if each not in old and not gone & {each.get(name) for name in ("id", "from_id", "to_id")}
    ]
    record[field] = [annotation | {"result": [*new, *others]}]


def read_tasks(sheet: Sheet) -> Export | None:
    data = {name[5:]: cells for name, cells in sheet.cells.items() if name.startswith("data.")}
    tasks = [nested(cell) for cell in cells_of(sheet, "annotations", "completions")] if data else []
    if not tasks or not all(isinstance(task, list) for task in tasks):
        return None
    annotations = [(line, annotation) for line, task in enumerate(tasks) for annotation in task]

    def values(annotation: dict[str, Any]) -> list[tuple[str, Any]]:
        return [
            (each.get("from_name", ""), each["value"])
            for each in annotation.get("result") or ()
            if each.get("value")
        ]

    def asking(*kinds: str) -> dict[str, str]:
        every = (each for _, annotation in annotations for each in values(annotation))
        return {name: name for name, value in every if any(value.get(kind) is not None for kind in kinds)}

    def answers(question: str) -> Iterator[Response]:
        for line, annotation in annotations:
            is_skipped = annotation.get("was_cancelled") or annotation.get("skipped")
            status = SKIPPED if is_skipped else VERIFIED if annotation.get("ground_truth") else ""
            chosen = _chosen([value for name, value in values(annotation) if name == question])
            yield Response(line, _name(annotation.get("completed_by")), chosen, status)

    numbers = {"id": sheet.cells["id"]} if "id" in sheet.cells else {}
    models = {
        each.get("from_name", ""): each
        for _, annotation in annotations
        for each in annotation.get("result") or ()
        if each.get("value")
    }
    targets = {models[name].get("to_name") for name in asking("labels")}
    return Export(
        "Label Studio",
        asking(*_KINDS),
        answers,
        (),
        cells=numbers | data,
        span_questions=asking("labels"),
        text_column=next(iter(targets & data.keys()), None),
        relabel=functools.partial(_relabel, models),
    )


def read_annotations(sheet: Sheet) -> Export | None:
    if not {"id", "annotator", "annotation_id", "lead_time"} <= sheet.cells.keys():
        return None
    # Nothing tells a question from the task's data here. Several choices are an object, and so a column.
    questions = {
        (bare := name.removesuffix(".choices")): bare
        for name in sheet.cells
        if name not in ("id", *_SHORT_FORM)
    }

    def answers(question: str) -> Iterator[Response]:
        for line, cell in enumerate(cells_of(sheet, question, f"{question}.choices")):
            if sheet.cell("annotation_id", line):  # a task that nobody has done has none
                yield Response(line, sheet.cells["annotator"][line], _chosen(nested(cell)))

    def holds_spans(name: str) -> bool:
        first = next(filter(None, (nested(cell) for cell in cells_of(sheet, name))), None)
        return isinstance(first, list) and isinstance(first[0], dict) and "start" in first[0]

    spans = {name: name for name in questions if holds_spans(name)}
    return Export("Label Studio", questions, answers, _SHORT_FORM, example_column="id", span_questions=spans)
