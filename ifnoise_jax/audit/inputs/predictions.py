"""Other models' predictions for a user's rows: a column of probabilities a class, or one label."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...errors import InputError
from ..files.class_names import Classes
from ..files.formats.conll import ConllSource
from ..files.formats.json_records import is_pipeline_output, pipeline_record
from ..files.sheets import Sheet, counted, folded, listed
from ..files.values import filled_cells, numbers_of
from ..files.voting import id_key
from .options import DataOptions

LABEL_NAMES = ("predicted_label", "prediction", "predicted", "pred", "prediction_label", "y_pred", "label")
_PREFIXES = ("", "probability_", "prob_", "proba_", "p_", "prediction_score_", "score_", "label_")


def probability_columns(sheet: Sheet, columns: dict[str, int], size: int, reading: DataOptions) -> np.ndarray:
    probs = np.zeros((len(sheet), size), np.float32)
    for column, index in columns.items():
        cells = filled_cells(sheet, column)
        values = numbers_of(sheet, column, cells, reading.conventions)
        if (is_odd := ~(values[cells.index] >= 0)).any():
            line = sheet.lines[cells.index[is_odd.argmax()]]
            raise InputError(
                f"{cells.iloc[is_odd.argmax()]!r} on line {line} of {sheet.path} is no probability; for "
                "logits, apply a softmax first"
            )
        probs[:, index] = values
    is_blank = np.isnan(probs[:, list(columns.values())])
    if (is_partial := is_blank.any(1) & ~is_blank.all(1)).any():
        row = int(is_partial.argmax())
        raise InputError(
            f"line {sheet.lines[row]} of {sheet.path} has no probability for "
            f"{list(columns)[is_blank[row].argmax()]!r}; fill it in, or blank the whole line"
        )
    return probs


def class_columns(sheet: Sheet, names: list[str], classes: Classes) -> tuple[dict[str, int], list[str]]:
    """The columns that are named for the classes, if any are; and those like them that name none."""
    for prefix in _PREFIXES:
        own = [name for name in names if folded(name).startswith(prefix)]
        found = dict(zip(own, classes.indices([name[len(prefix) :] for name in own]).tolist(), strict=True))
        if len(columns := {name: index for name, index in found.items() if index >= 0}) >= min(
            2, len(classes.names)
        ):
            if lacking := [name for index, name in enumerate(classes.names) if index not in columns.values()]:
                raise InputError(
                    f"{sheet.path} has no column for the class {listed(lacking)}; add one, of zeros if need "
                    "be"
                )
            return columns, [
                name
                for name in own
                if name not in columns and folded(name) not in (*LABEL_NAMES, "confidence")
            ]
    return {}, []


def lines_of_rows(sheet: Sheet, column: str | None, ids: list[str], notes: list[str]) -> np.ndarray:
    """Each row's line, or -1."""
    if column is None:
        if len(sheet) != len(ids):
            raise InputError(
                f"{sheet.path} has {len(sheet):,} lines for {len(ids):,} rows; give it the data's id column"
            )
        notes.append(f"{sheet.path.name} has no id column, so its lines are taken to be in the data's order.")
        return np.arange(len(ids))
    theirs = [*map(id_key, sheet.text(column))]
    ours = [*map(id_key, ids)]
    if theirs == ours:
        return np.arange(len(ids))
    for keys, where in ((theirs, sheet.path), (ours, "the data")):
        if (twice := pd.Index(keys).duplicated()).any():
            raise InputError(
                f"the id {keys[twice.argmax()]!r} is in {where} twice, so predictions cannot be matched"
            )
    if not ((lines := pd.Index(theirs).get_indexer(ours)) >= 0).any():
        raise InputError(f"no id in {sheet.path} is an id of the data, starting with {theirs[0]!r}; see --id")
    if others := sorted(set(theirs) - set(ours)):
        notes.append(
            f"Left out {counted(len(others), 'id')} of {sheet.path.name} that the data lacks: "
            f"{listed(others)}."
        )
    return lines


class PredictionSource(NamedTuple):
    """One model's predictions, and the rows that they are for."""

    name: str
    given: Any  # a file, a data frame or an array
    reading: DataOptions
    ids: list[str]
    id_column: str
    notes: list[str]
    rows: Sheet | None = None  # the data's

    @property
    def is_table(self) -> bool:
        return isinstance(self.given, Path | pd.DataFrame)

    def open(self, as_frame: Callable[[Any], pd.DataFrame], by_word: bool = False) -> Sheet:
        """`as_frame` makes a table of an array."""
        options = dataclasses.replace(
            self.reading, header_line=None, no_header=False, sheet=None, part=None, separator=None, words=None
        )
        is_from_a_pipeline = isinstance(self.given, list) and any(
            isinstance(each, dict) or (is_pipeline_output(each) and each) for each in self.given
        )
        if self.is_table:
            table = self.given
        elif is_from_a_pipeline:
            table = pd.DataFrame([*map(pipeline_record, self.given)])
        else:
            table = as_frame(self.given)
        sheet = options.open(table, [self.id_column], by_word=by_word)
        sheet.path = self.given if isinstance(self.given, Path) else Path(self.name)
        return sheet

    def id_column_in(self, sheet: Sheet) -> str | None:
        return (
            None if isinstance(sheet.source, ConllSource) else sheet.find(self.id_column) or sheet.find("id")
        )

    def value_columns(self, sheet: Sheet) -> list[str]:
        others = (self.id_column_in(sheet), "column 1", *sheet.index_columns)
        return [name for name in sheet.cells if name not in others]

    def predicted_column(self, sheet: Sheet, could_be: Callable[[str], Any]) -> str | None:
        """Of the columns that `could_be` it, the one that is named for a prediction, or else the only one."""
        if self.reading.predicted:
            return sheet.require(self.reading.predicted)
        names = self.value_columns(sheet)
        named = [name for name in names if folded(name) in LABEL_NAMES[:-1]]
        found = named or [name for name in names if could_be(name)] or names * (len(names) == 1)
        if any(sheet.text(name) != sheet.text(found[0]) for name in found[1:]):
            raise InputError(
                f"the prediction in {sheet.path} may be any of {listed(found)}; name one with --predicted"
            )
        return found[0] if found else None

    def lines(self, sheet: Sheet) -> np.ndarray:
        """Each row's line, or -1."""
        if (
            self.id_column_in(sheet) is None
            and "column 1" in sheet.cells
            and (index := sheet.text("column 1")) != [*map(str, range(len(sheet)))]
        ):
            # An index that pandas saved holds the ids, or the rows' places.
            places = [*map(str, range(len(self.ids)))]
            fitting = [names for names in (self.ids, places) if set(index) == set(names)]
            if len(fitting) == 2 and self.ids != places:
                raise InputError(
                    f"the first column of {sheet.path} may hold ids or the rows' places; if ids, "
                    f"call it {self.id_column}"
                )
            if fitting:
                return lines_of_rows(sheet, "column 1", fitting[0], self.notes)
        return lines_of_rows(sheet, self.id_column_in(sheet), self.ids, self.notes if self.is_table else [])
