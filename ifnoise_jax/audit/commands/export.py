"""`ifnoise export`: the user's own file, edited. Into another format, its values as they were."""

import collections
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..files.added_columns import free_name
from ..files.class_names import class_key
from ..files.conversion import nested_columns, with_numbers
from ..files.formats.catalogue import format_of, suffix_of, writer_for
from ..files.formats.conll import ConllSource
from ..files.formats.delimited import read_delimited
from ..files.formats.json_records import annotate_json_records, records_of, with_records
from ..files.records import merged_spans, unused_ids
from ..files.run_files import CONFIG, read_json
from ..files.sheets import FILE_COLUMN, Edit, Sheet, cell_text
from ..files.tag_cells import listed_tags
from ..files.tools.catalogue import question_asked
from ..files.tools.interface import nested
from ..review.conclusions import Conclusion, conclude, corrected_rows
from ..review.reviews import Reviews
from ..store.state import State, load_state
from ..tasks.records import Columns, ExportSource
from .review import table_of_run


def concluded(run: Path) -> Conclusion:
    if (state := load_state(run)).compared:
        raise InputError(f"{run} compares models, and has judged no label; train on the data to export it")
    return conclude(Reviews(run, state).read(), read_json(run / CONFIG)["seed"], str(run))


def _is_of_a_vote(how_read: str) -> bool:
    return how_read in ("label", "who gave the label") or how_read.endswith(("bookkeeping", "of one id"))


def _table(run: Path, state: State) -> Sheet:
    if not state.checked:
        return Sheet(run, {"id": list(state.previews.ids)}, range(len(state.given)))
    try:
        return table_of_run(run, state, read_json(run / CONFIG))
    except InputError:
        raise InputError(
            f"the data of {run} and its checked copy have both changed; train again, with --overwrite"
        ) from None


def _is_disputed(state: State, labels: np.ndarray) -> np.ndarray:
    """[N]: the row has a label to write, and the file does not say just that."""
    votes = state.data.votes
    against = np.bincount(votes.row, votes.label != labels[votes.row], len(labels)) > 0
    has_label = labels[state.task.starts[:-1]] >= 0
    return state.readable & has_label & (state.task.any_by_row(against) | (state.given < 0))


class ExportedRows:
    """A line for each example. Paths of images start from the folder `paths_from`."""

    def __init__(self, run: Path, paths_from: Path, soft: bool, changes: str, as_conll: bool = False) -> None:
        conclusion = concluded(run)
        audit = conclusion.audit
        self.state = state = audit.state
        self.as_conll = as_conll
        self._named_labels = read_json(run / CONFIG).get("label") or ()
        self.sheet = _table(run, state)
        self._is_a_copy = self.sheet.path.parent.resolve() == run.resolve()
        self._how_read = state.metrics["columns"]
        self._row_of_line = state.checked["row_of_line"] if state.checked else np.arange(len(state.given))
        self.lines = np.unique(self._row_of_line, return_index=True)[1].tolist()
        self.rows = self.sheet.take(self.lines)
        found = corrected_rows(conclusion, changes)
        self.edits = state.task.exported(ExportSource(self.rows, as_conll), found.labels)
        self._is_relabelled = _is_disputed(state, found.labels)
        self.changes = dict(collections.Counter(filter(None, found.changed_by.tolist())).most_common())
        self.held_back = int(np.sum(audit.issues.flagged & ~audit.reviewed & (found.changed_by == "")))
        self._replaced = {**dict(self._image_paths(paths_from)), **self.edits.swapped}

        added = (
            {}
            if self.edits.replaces_labels or self.edits.swapped or self._has_label_column
            else {"given_label": audit.names(state.given)}
        )
        added |= {name: list(cells) for name, cells in self.edits.added.items()}
        for row, name in conclusion.answers.new_classes.items():
            added["corrected_label"][row] = name
        if not as_conll:
            added |= {
                "changed_by": found.changed_by.tolist(),
                "weight": found.weight.astype(float).round(4).tolist(),
                "keep": (found.keep & ~np.asarray(self.edits.is_unusable)).tolist(),
            }
            added |= state.task.probability_columns(found.probs) if soft else {}
        names = {name: free_name(name, self._kept if self.edits.keeps_columns else ()) for name in added}
        self.notes = [
            f"The data has a column {name!r}, so ours is {free!r}."
            for name, free in names.items()
            if free != name
        ]
        self._labels = [names[name] for name in ("given_label", "corrected_label") if name in added]
        self.added = {
            names[name]: self._as_typed(cells) if names[name] in self._labels else cells
            for name, cells in added.items()
        }

    @property
    def _label_columns(self) -> list[str]:
        return [name for name, how in self._how_read.items() if how == "label" and name in self.sheet.cells]

    @property
    def _has_label_column(self) -> bool:
        """A tool's may hold a label that was rejected."""
        is_plain = len(self.lines) == len(self.sheet) and not self.sheet.export
        return (
            bool(self.state.checked)
            and is_plain
            and len(self.state.annotators) == 1
            and bool(self._label_columns)
        )

    @property
    def _question(self) -> str:
        """The column of the labels, or a tool's name for them."""
        export = self.sheet.export
        asked = export and question_asked(self.sheet, self._named_labels, self.state.task.asks_for_spans)
        return asked or next(iter(self._label_columns), None) or free_name("tags", self.sheet.cells)

    @property
    def _kept(self) -> list[str]:
        """The user's columns that are of an example, and not of one vote on it."""
        dropped = {FILE_COLUMN, *(set(self.sheet.cells) - set(self._how_read) if self._is_a_copy else ())}
        if len(self.lines) < len(self.sheet):
            dropped |= {name for name, how in self._how_read.items() if _is_of_a_vote(how)}
        if self.edits.replaces_labels:
            dropped |= {
                *self._label_columns,
                *(name for name, how in self._how_read.items() if how == "who gave the label"),
            }
            dropped -= {self._question}
        return [name for name in self.sheet.cells if name not in dropped]

    def _as_typed(self, labels: list[Any]) -> list[Any]:
        """A class that the file holds as a number is written as that number."""
        cells = [
            cell
            for name in self._label_columns
            for cell in self.sheet.cells[name]
            if isinstance(cell, int | float)
        ]
        as_held = {class_key(cell_text(cell)): cell for cell in set(cells)}
        return [
            as_held.get(class_key(label), label or None) if as_held and isinstance(label, str) else label
            for label in labels
        ]

    def _image_paths(self, start: Path) -> Iterator[tuple[str, list[str]]]:
        for name, pictures in self.state.previews.pictures.items():
            if all(isinstance(each, Path) for each in pictures):
                paths = [Path(os.path.relpath(str(each), start)).as_posix() for each in pictures]
                if name not in self.rows.cells or paths != self.rows.text(name):
                    yield name, paths

    def _new_labels(self) -> list[Any]:
        """By row, with `Edit.KEEP` where the file is right as it is."""
        old = self.rows.cells.get(self._question)
        has_own_cell = old is not None and (
            len(self.lines) == len(self.sheet) or self.state.task.asks_for_spans
        )
        cells: list[Any] = []
        fresh_ids = unused_ids(old or ())
        for row, new in enumerate(self.edits.cells or ()):
            was = nested(old[row]) if old is not None else None
            if (
                has_own_cell
                and not self._is_relabelled[row]
                and (was is not None or self.state.given[row] < 0)
            ):
                cells.append(Edit.KEEP)
            elif self.state.given[row] < 0 and not self._is_relabelled[row]:
                cells.append(None)
            elif isinstance(was, list) and new and not isinstance(new[0], str):
                cells.append(merged_spans(was, new, fresh_ids))
            else:
                cells.append(
                    " ".join(new)
                    if isinstance(was, str) and new and isinstance(new[0], str) and listed_tags(was) is None
                    else new
                )
        return cells

    def columns(self, keeps_nesting: bool = False, has_types: bool = True) -> Columns:
        """For a format that `has_types`, the numbers of a text file are numbers."""
        if not self.edits.keeps_columns:
            return self.added
        kept = self._kept
        own = (
            nested_columns(self.sheet, self.lines, kept)
            if keeps_nesting
            else {name: list(self.rows.cells[name]) for name in kept}
        )
        if self.edits.replaces_labels:
            old = self.rows.cells.get(self._question, [None] * len(self.lines))
            own[self._question] = [
                was if new is Edit.KEEP else new for was, new in zip(old, self._new_labels(), strict=True)
            ]
        checked = self.state.checked or {}
        is_text = (
            bool(checked)
            and not self.sheet.path.is_dir()
            and format_of(self.sheet.path).read is read_delimited
        )
        untyped = set(own) - set(checked.get("text_columns", ())) if is_text and has_types else set()
        untyped |= set(self._labels) if untyped.issuperset(self._label_columns) and untyped else set()
        for name, cells in self._replaced.items():
            own[name] = [
                was if new is Edit.KEEP else new for was, new in zip(own.get(name, cells), cells, strict=True)
            ]
        return with_numbers(own | self.added, untyped)

    def _answered_lines(self) -> list[int]:
        """For each row, a line that holds a vote, if any does."""
        lines = list(self.lines)
        for response in reversed(list(self.sheet.export.answers(self._question))):
            if not response.status:
                lines[self._row_of_line[response.line]] = response.line
        return lines

    def _write_records(self, out: Path, records: list[dict[str, Any]]) -> None:
        export = self.sheet.export
        edits: Columns = self._replaced | self.added
        if export and export.relabel:
            lines = self._answered_lines()
            for row in np.flatnonzero(self._is_relabelled & (self.edits.cells is not None)).tolist():
                export.relabel(records[lines[row]], self._question, (self.edits.cells or [])[row])
        else:
            lines = self.lines
            edits |= {name: [Edit.DROP] * len(lines) for name in set(self.sheet.cells) - set(self._kept)}
            edits = ({self._question: self._new_labels()} if self.edits.replaces_labels else {}) | edits
        annotate_json_records(out, with_records(self.sheet, [records[line] for line in lines]), edits)

    def write(self, out: Path) -> None:
        suffix = suffix_of(out).lower()
        is_json = "json" in suffix or suffix == ".manifest"
        is_original = bool(self.state.checked) and not self._is_a_copy and self.edits.keeps_columns
        if is_original and is_json and (records := records_of(self.sheet)):
            self._write_records(out, records)
            return
        is_alike = suffix_of(self.sheet.path).lower().removesuffix(".gz") == suffix.removesuffix(".gz")
        is_alike |= self.as_conll and isinstance(self.sheet.source, ConllSource)
        is_whole = len(self.lines) == len(self.sheet) and (
            self.as_conll or self._kept == list(self.sheet.cells)
        )
        annotate = (
            is_original and is_alike and is_whole and format_of(self.sheet.path, self.as_conll).annotate
        )
        if annotate:
            labels = {self._question: self._new_labels()} if self.edits.replaces_labels else {}
            annotate(out, self.sheet, labels | self._replaced | self.added)
            return
        has_types = not (self.as_conll or ".csv" in suffix or ".tsv" in suffix)
        writer_for(out, self.as_conll)(out, self.columns(is_json or suffix == ".parquet", has_types))
