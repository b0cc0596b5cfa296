"""SageMaker Ground Truth's output manifest: a job adds a class number, and its name among the metadata."""

from collections.abc import Iterator

from ..sheets import Sheet
from .interface import SKIPPED, Export, Response, cells_of, nested


def read(sheet: Sheet) -> Export | None:
    jobs = list(dict.fromkeys(name.split("-metadata.")[0] for name in sheet.cells if "-metadata." in name))
    if not jobs or not sheet.cells.keys() & {"source", "source-ref"}:
        return None

    def answers(job: str) -> Iterator[Response]:
        about = ("class-name", "human-annotated", "failure-reason")
        columns = cells_of(sheet, job), *(cells_of(sheet, f"{job}-metadata.{name}") for name in about)
        for line, (numbers, name, by_people, failure) in enumerate(zip(*columns, strict=True)):
            if isinstance(numbers := nested(numbers), list):  # from a job that allows several
                name = [sheet.cells[f"{job}-metadata.class-map.{number}"][line] for number in numbers]
            annotator = "automatic labelling" if by_people == "no" else "workers"
            yield Response(line, annotator, numbers if name is None else name, SKIPPED if failure else "")

    bookkeeping = [name for name in sheet.cells if name in jobs or "-metadata." in name]
    questions = {name: job for job in jobs for name in (job, f"{job}-metadata.class-name")}
    return Export("SageMaker Ground Truth", questions, answers, bookkeeping)
