"""`ifnoise export`: a run's rows, ready to train on; or its suspects, as tasks for Label Studio."""

import collections
import html
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ..files.added_columns import free_name, from_an_earlier_run
from ..files.run_files import CONFIG, read_json
from ..files.sheets import FILE_COLUMN, Sheet, cell_text
from ..files.values import as_numbers
from ..inputs.labels import first_lines
from ..report.audit import Audit
from ..review.answer_sheets import TASK_ID, shown_cells
from ..review.conclusions import Conclusion, conclude
from ..review.corrections import corrected_rows
from ..review.reviews import Reviews
from ..store.state import State, load_state
from ..tasks.records import Columns, ExportSource
from .review import table_of_run


def _concluded(run: Path) -> Conclusion:
    if (state := load_state(run)).compared:
        raise InputError(f"{run} compares models, and has judged no label; train on the data to export it")
    return conclude(Reviews(run, state).read(), read_json(run / CONFIG)["seed"], str(run))


def _table(run: Path, state: State) -> Sheet:
    try:
        return table_of_run(run, state, read_json(run / CONFIG))
    except InputError:
        raise InputError(
            f"the data of {run} and its checked copy have both changed; train again, with --overwrite"
        ) from None


def _own_columns(run: Path, audit: Audit, paths_from: Path) -> Columns:
    """The user's columns, a line an example. Paths of images start from the folder `paths_from`."""
    state = audit.state
    columns = {}
    if state.checked:
        sheet = first_lines(_table(run, state), state.checked["row_of_line"])
        of_one_vote = [
            name
            for name, how in state.metrics["columns"].items()
            if len(sheet) < len(state.checked["row_of_line"]) and _is_of_a_vote(how)
        ]
        ours = set(from_an_earlier_run(sheet.cells).values()) - set(state.checked["in_use"])
        columns = {
            name: list(cells)
            for name, cells in sheet.cells.items()
            if name not in (*ours, *of_one_vote, FILE_COLUMN)
        }
    else:
        columns["id"] = list(state.previews.ids)
    for name, pictures in state.previews.pictures.items():
        if all(isinstance(each, Path) for each in pictures):
            columns[name] = [Path(os.path.relpath(str(each), paths_from)).as_posix() for each in pictures]
    return columns


def _is_of_a_vote(how_read: str) -> bool:
    return how_read in ("label", "who gave the label") or how_read.endswith(("bookkeeping", "of one id"))


def _given_label(audit: Audit) -> Columns:
    """Unless the user's own column holds it. A tool's may hold a label that was rejected."""
    state = audit.state
    how_read = state.metrics["columns"].values()
    is_repeated = state.checked and len(state.checked["row_of_line"]) > len(state.given)
    is_an_export = any(how.endswith("bookkeeping") for how in how_read)
    has_label = (
        state.checked
        and len(state.annotators) == 1
        and "label" in how_read
        and not (is_an_export or is_repeated)
    )
    return {} if has_label else {"given_label": audit.names(state.given)}


class Exported(NamedTuple):
    columns: Columns
    notes: list[str]  # for any of our columns that had to take another name
    changes: dict[str, int]  # the rows, by their evidence
    held_back: int  # the suggestions that were not applied


def exported_rows(run: Path, paths_from: Path, soft: bool, changes: str, as_conll: bool = False) -> Exported:
    conclusion = _concluded(run)
    audit = conclusion.audit
    state = audit.state
    found = corrected_rows(conclusion, changes)
    added: Columns = {
        "changed_by": found.changed_by.tolist(),
        "weight": found.weight.astype(float).round(4).tolist(),
        "keep": found.keep.tolist(),
    }
    if soft:
        added |= state.task.probability_columns(found.probs)
    source = ExportSource(
        own_columns=lambda: _own_columns(run, audit, paths_from),
        given_label=_given_label(audit),
        open_table=lambda: _table(run, state),
        checked=state.checked or {},
        how_read=state.metrics["columns"],
        as_conll=as_conll,
    )
    columns, notes = _joined(*state.task.exported(source, found.labels, added))
    for row, name in conclusion.answers.new_classes.items():
        columns[next(each for each in reversed(columns) if each.startswith("corrected_label"))][row] = name
    counts = collections.Counter(filter(None, found.changed_by.tolist()))
    held_back = np.sum(audit.issues.flagged & ~audit.reviewed & (found.changed_by == ""))
    return Exported(columns, notes, dict(counts.most_common()), int(held_back))


def _joined(columns: Columns, added: Columns) -> tuple[Columns, list[str]]:
    names = {name: free_name(name, columns) for name in added}
    notes = [
        f"The data has a column {name!r}, so ours is {free!r}."
        for name, free in names.items()
        if free != name
    ]
    return columns | {names[name]: values for name, values in added.items()}, notes


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    is_plain = (
        cell is None
        or isinstance(cell, bool | int | str | list)
        or (isinstance(cell, dict) and "bytes" not in cell)
        or (isinstance(cell, float) and np.isfinite(cell))
    )
    return cell if is_plain else cell_text(cell) or None


def for_file(columns: Columns, suffix: str) -> Columns:
    """Cells that the format can hold. Numbers that a text file held as text are numbers again."""

    def fitted(cells: Sequence[Any]) -> list[Any]:
        kinds = {type(cell) for cell in cells} - {type(None)}
        if kinds == {str}:
            return list(cells) if ".csv" in suffix or ".tsv" in suffix else as_numbers(cells) or list(cells)
        if suffix == ".parquet":
            return list(cells) if len(kinds) < 2 or kinds == {int, float} else [*map(cell_text, cells)]
        plain = [*map(_plain, cells)]
        return (
            plain
            if ".json" in suffix or ".ndjson" in suffix
            else [cell_text(each) if isinstance(each, list) else each for each in plain]
        )

    return {name: fitted(cells) for name, cells in columns.items()}


def label_studio_tasks(run: Path) -> tuple[Columns, str]:
    """The flagged rows that wait, worst first; and a labelling interface for them."""
    audit = _concluded(run).audit
    state = audit.state
    issues = audit.issues
    rows = issues.ranking[(issues.flagged & ~audit.reviewed)[issues.ranking]].tolist()
    if not rows:
        raise InputError(f"no flagged row of {run} waits for an answer; `ifnoise review` samples the others")
    cells = shown_cells(state, rows) | {
        "given_label": [state.codebook.shown(state.given[row], row) for row in rows]
    }
    data = [
        {TASK_ID: state.keys[row], **{name: column[place] for name, column in cells.items()}}
        for place, row in enumerate(rows)
    ]
    tags = {name: "Image" if name in state.previews.pictures else "Text" for name in cells}
    shown = [
        f'<{tags[name]} name="shown{place}" value="${html.escape(name)}"/>'
        for place, name in enumerate(cells)
    ]
    tag, names, attributes = state.task.label_studio_control()
    choices = "".join(f'<{tag} value="{html.escape(name)}"/>' for name in names)
    control = f'<{tag}s name="true_label" toName="shown0"{attributes}>{choices}</{tag}s>'
    return {"data": data}, f"<View>{''.join(shown)}{control}</View>"
