"""Dates: the moment, and its place in the year, the week and the day."""

import re

import numpy as np

from ..files.values import dates_of, looks_like_date, looks_like_serial
from .interface import Column, Encoded, Encoder, Kind
from .measurements import fit_scores, scores

_DATE_NAME = re.compile(
    r"date|datum|fecha|(?<![a-z])(day|dob|born|opened|closed|created|updated|when)(?![a-z])|_(at|on)$"
)
_ORDINARY_DAYS = 200 * 365  # from 1970; beyond lie the stand-ins for no date, such as 9999-12-31


def _calendar(column: Column) -> np.ndarray:
    days = dates_of(column.sheet, column.name, column.cells, column.encoding.conventions)
    turns = 2 * np.pi * days[:, None] / [365.2425, 7, 1]
    return np.column_stack([days, np.sin(turns).round(9), np.cos(turns).round(9)])


def _fit(column: Column) -> Encoder | None:
    dated = 0 if column.is_plain_numbers else looks_like_date(column.cells).sum()
    # A spreadsheet's count of days is a date among dates, or under a date's name.
    if not (dated or column.insisted or _DATE_NAME.search(column.name.lower())):
        return None
    if not column.is_mostly(dated + (serials := looks_like_serial(column.cells).sum())):
        return None
    values = _calendar(column)
    if not column.is_mostly(np.isfinite(values[:, 0]).sum()):
        return None
    encoder = fit_scores(column, "dates", values, np.abs(values[:, 0]) < _ORDINARY_DAYS)
    return encoder._replace(
        note=encoder.note + f", {serials} of them a spreadsheet's day numbers" * bool(serials)
    )


DATES = Kind(_fit, lambda encoder, column: Encoded(scores(encoder, column, _calendar(column))))
