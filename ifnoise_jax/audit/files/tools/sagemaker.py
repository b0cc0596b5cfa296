"""SageMaker Ground Truth's output manifest: a job adds a class number, and its name among the metadata."""

from collections.abc import Iterator
from typing import Any

from ..records import merged_spans, set_field
from ..sheets import Sheet, flattened
from .interface import SKIPPED, Export, Response, cells_of, nested


def read(sheet: Sheet) -> Export | None:
    jobs = list(dict.fromkeys(name.split("-metadata.")[0] for name in sheet.cells if "-metadata." in name))
    if not jobs or not sheet.cells.keys() & {"source", "source-ref"}:
        return None

    entities = {
        job: f"{job}.annotations.entities" for job in jobs if f"{job}.annotations.entities" in sheet.cells
    }

    def answers(job: str) -> Iterator[Response]:
        about = ("class-name", "human-annotated", "failure-reason")
        columns = (
            cells_of(sheet, entities.get(job, job)),
            *(cells_of(sheet, f"{job}-metadata.{name}") for name in about),
        )
        for line, (numbers, name, by_people, failure) in enumerate(zip(*columns, strict=True)):
            if job in entities and numbers is None:
                continue
            if (
                isinstance(numbers := nested(numbers), list) and job not in entities
            ):  # from a job that allows several
                name = [sheet.cells[f"{job}-metadata.class-map.{number}"][line] for number in numbers]
            annotator = "automatic labelling" if by_people == "no" else "workers"
            yield Response(line, annotator, numbers if name is None else name, SKIPPED if failure else "")

    bookkeeping = [name for name in sheet.cells if name.partition(".")[0] in jobs or "-metadata." in name]
    questions = {name: job for job in jobs for name in (job, f"{job}-metadata.class-name")}

    def relabel(record: dict[str, Any], job: str, label: Any) -> None:
        if job in entities:
            set_field(
                record, entities[job], merged_spans(dict(flattened(record)).get(entities[job]) or [], label)
            )

    return Export(
        "SageMaker Ground Truth",
        questions,
        answers,
        bookkeeping,
        span_questions={job: job for job in entities},
        text_column="source",
        relabel=relabel,
    )
