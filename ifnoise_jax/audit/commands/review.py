"""`ifnoise review` and `ifnoise report`, on a stored run and in place."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...models.stored import load_model
from ..files.formats.delimited import write_delimited
from ..files.run_files import CONFIG, CONFLICTS, METRICS, QUEUE, REPORT, read_json
from ..files.sheets import Sheet
from ..inputs.options import FileOptions
from ..inputs.row_groups import row_groups
from ..review.answer_sheets import dealt, queue_sheet
from ..review.conclusions import conclude
from ..review.hand_ins import answered_lines, new_entries
from ..review.reviews import Reviews
from ..review.session import current_round
from ..store.folder import RunFolder
from ..store.format_2 import todays_metrics
from ..store.ownership import digest_of, is_edited, owned_files
from ..store.state import State, load_state
from ..tasks.records import Columns
from .request import request_of
from .results import Finished, publishing, write_report


def table_of_run(folder: Path, state: State, config: dict[str, Any]) -> Sheet:
    """The run's own copy, or else the user's file: whichever is as the run left it."""
    checked = state.checked or {}
    owned = owned_files(folder)
    copy = folder / checked["name"]
    options = FileOptions() if checked["is_frame"] else FileOptions.among(config)
    wanted = checked["in_use"]
    source = checked["source"] and Path(checked["source"])
    if source and source.exists() and digest_of(source) == checked["digest"]:
        return state.task.open(options, source, wanted)
    if copy.name in owned and not is_edited(copy, owned):
        as_written = dataclasses.replace(options, header_line=None, quotes="standard", part=None)
        return state.task.open(as_written, copy, wanted)
    raise InputError("both it and the data have changed since the run")


def _filled_in_place(path: Path) -> list[Path]:
    owned = owned_files(path)
    sheets = (path / name for name in owned if name in (QUEUE, CONFLICTS) or name.startswith("review_round"))
    return [sheet for sheet in sheets if is_edited(sheet, owned)]


def _take_answers(
    path: Path, source: Any, options: FileOptions, reviews: Reviews, reviewer: str | None
) -> None:
    """Those in `source`, or with none, those typed into the run's own sheets."""
    for each in _filled_in_place(path) if source is None else [source]:
        if len(sheet := answered_lines(each, options, reviews.ledger.state)):
            reviews.add(new_entries(sheet, each, reviews, reviewer))
        elif source is not None:
            raise InputError(
                f"{sheet.path} has no answers; type each row's class under true_label, or ? if unsure"
            )


def finished(path: Path, config: dict[str, Any], state: State, began: float) -> Finished:
    request = request_of(config)
    values = request.values_of_files(state.class_names, len(state.readable))
    if "confidence" in values:
        values["confidence"] = np.asarray(values["confidence"])[state.readable]
    has_model = not config.get("has_no_model")
    return Finished(
        request.plan.with_values(values) if has_model else None,
        request.seed,
        load_model(path) if has_model and not read_json(path / METRICS)["reviewed"] else None,
        lambda: table_of_run(path, state, config),
        began,
    )


def review(
    path: Path, source: Any = None, options: FileOptions | None = None, reviewer: str | None = None
) -> dict[str, Any]:
    """Adds any new answers to the log, and refits from all that it holds."""
    began = time.perf_counter()
    config = read_json(path / CONFIG)
    folder = RunFolder(path, resume=True)
    with folder.claimed((), ()):
        state = load_state(path)
        reviews = Reviews(path, state)
        _take_answers(path, source, options or FileOptions(), reviews, reviewer)
        with publishing(folder, reviews, finished(path, config, state, began), None) as (_, audit):
            return audit.metrics


def sheets_of(path: Path, count: int) -> tuple[int, list[Columns]]:
    """The number of the round that waits, and its questions dealt among `count` reviewers."""
    reviews = Reviews(path, state := load_state(path))
    conclusion, asked = current_round(path, reviews)
    entry = {"key": asked.key, "number": asked.number}
    drawn = asked.drawn
    return asked.number, dealt(queue_sheet(state, entry, drawn.rows, conclusion.suggested_in(drawn)), count)


def write_sheets(path: Path, count: int) -> list[Path]:
    folder = RunFolder(path, resume=True)
    with folder.claimed((), ()):
        number, sheets = sheets_of(path, count)
        names = [f"review_round{number}_sheet{place + 1}.csv" for place in range(count)]
        with folder.results(None, todays_metrics(read_json(path / METRICS))) as out:
            for name, columns in zip(names, sheets, strict=True):
                write_delimited(out / name, columns)
    return [path / name for name in names]


def remake_report(path: Path, by: str | None = None) -> dict[str, Any]:
    """From the folder alone, with every answer so far. Returns the figures that it shows."""
    folder = RunFolder(path, resume=True)
    seed = read_json(path / CONFIG).get("seed", 0)
    with folder.claimed([REPORT], ()):
        state = load_state(path)
        if by:
            state = dataclasses.replace(state, by=row_groups(state.previews.cells, by, state.previews.ids))
        stored = todays_metrics(read_json(path / METRICS))
        audit = conclude(Reviews(path, state).read(), seed, folder.name_to_paste).audit
        of_the_model = {name: value for name, value in stored.items() if name.startswith("test_")}
        with folder.results(None, stored) as out:
            write_report(out, audit._replace(metrics=audit.metrics | of_the_model), folder)
    return audit.metrics | of_the_model
