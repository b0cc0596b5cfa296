"""Standard scores with a mark for gaps: what numbers, dates and times become."""

import numpy as np

from ...errors import InputError
from .interface import Column, Encoder

_DEVIATIONS_KEPT = 8  # one mistyped number must not swamp its column
_FAR = 10  # times the range of the middle nine tenths


def fit_scores(column: Column, kind: str, values: np.ndarray, ordinary: np.ndarray | bool = True) -> Encoder:
    """`values` [N, width] are NaN at gaps. Only the `ordinary` rows set the scale."""
    is_known = ~np.isnan(values[:, 0])
    known = values[is_known]
    if (known == known[0]).all() and len(known) == len(values):
        return column.left_out("the same in every row")
    usual = values[is_known & ordinary] if (is_known & ordinary).any() else known
    low, high = np.quantile(usual[:, 0], [0.05, 0.95], method="nearest")
    if high > low:
        usual = usual[np.abs(usual[:, 0] - (low + high) / 2) <= _FAR * (high - low)]
    trimmed = np.clip(usual, *np.quantile(usual, [0.005, 0.995], axis=0))
    spread = np.where(np.ptp(trimmed, axis=0) > 0, trimmed.std(0), known.std(0))
    spread = np.where(np.ptp(known, axis=0) > 0, spread, np.inf)
    gaps = len(values) - len(column.cells)
    unread = len(column.cells) - len(known)
    far = int(np.sum(np.abs(known[:, 0] - trimmed[:, 0].mean()) > _DEVIATIONS_KEPT * spread[0]))
    note = kind + f", {gaps} gaps" * (gaps > 0) + f", {far} far values clipped" * (far > 0)
    if unread:
        first = column.cells[~is_known[column.cells.index]].iloc[0]
        note += f", {unread} other cells taken as gaps, such as {first[:40]!r}"
    return Encoder(column.name, kind, note, (), {"centre": trimmed.mean(0), "spread": spread})


def scores(encoder: Encoder, column: Column, values: np.ndarray) -> np.ndarray:
    """A gap is the mean and a mark."""
    gaps = np.isnan(values[:, 0])
    cells = column.cells
    sheet = column.sheet
    if (~gaps).sum() < len(cells) / 2 and not encoder.settings.get("insisted"):
        row = next(row for row in cells.index if gaps[row])
        raise InputError(
            f"column {column.name!r} held {encoder.kind} in training, but line {sheet.lines[row]} of "
            f"{sheet.path} has {cells[row]!r}"
        )
    standard = np.nan_to_num((values - encoder.arrays["centre"]) / encoder.arrays["spread"])
    return np.column_stack([standard.clip(-_DEVIATIONS_KEPT, _DEVIATIONS_KEPT), gaps]).astype(np.float32)
