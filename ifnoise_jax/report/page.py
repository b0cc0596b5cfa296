"""report.html: one file, with no script and nothing to fetch."""

import base64
import importlib.resources
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image
from scipy import stats

from ..encoders.columns import IMAGES, TEXT, image_path
from ..noise.verdicts import Beliefs, LabelIssues
from ..runs.reading import OwnData
from ..tables.images import open_image
from .findings import column_lines

_ERRORS_TO_SHOW, _CONFUSIONS_TO_SHOW, _CELLS_TO_SHOW = 50, 8, 8
_CLASSES_TO_NUMBER, _CLASSES_TO_DRAW = 14, 100
_THUMBNAIL, _CHARACTERS = 96, 400


def _thumbnail(image: Image.Image) -> str:
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    stored = io.BytesIO()
    image.save(stored, "PNG")
    return base64.b64encode(stored.getvalue()).decode()


def _example(data: OwnData, row: int) -> dict[str, Any]:
    """What lets a person judge the row: its pictures, and its cells with text first."""
    if data.sheet is None or data.preprocessing is None:
        pixels = data.inputs[row]
        if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,)):
            return {"pictures": [], "cells": []}
        stretched = (255.0 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)).astype(np.uint8)
        return {
            "pictures": [
                _thumbnail(Image.fromarray(stretched[..., 0] if pixels.shape[2:] == (1,) else stretched))
            ],
            "cells": [],
        }
    encoders = sorted(data.preprocessing.used, key=lambda encoder: encoder.kind != TEXT)
    cells = [(encoder, data.sheet.cell(encoder.column, row)) for encoder in encoders]
    paths = [image_path(data.sheet, cell) for encoder, cell in cells if encoder.kind == IMAGES]
    shown = [(encoder.column, cell) for encoder, cell in cells if encoder.kind != IMAGES and cell]
    return {
        "pictures": [_thumbnail(open_image(path, _THUMBNAIL)) for path in paths],
        "cells": [
            (name, cell[:_CHARACTERS] + "…" * (len(cell) > _CHARACTERS))
            for name, cell in shown[:_CELLS_TO_SHOW]
        ],
    }


def _heat_map(beliefs: Beliefs, names: Sequence[str]) -> dict[str, Any]:
    """The classes with most wrong labels, if there are too many to draw, with 90% Beta intervals."""
    counts = beliefs.concentration
    totals = counts.sum(1, keepdims=True)
    drawn = np.sort(np.argsort(np.diag(counts) - totals[:, 0], kind="stable")[:_CLASSES_TO_DRAW])
    part = counts[np.ix_(drawn, drawn)]
    low, high = (stats.beta.ppf(level, part + 0.5, totals[drawn] - part + 0.5) for level in (0.05, 0.95))
    shares = part / totals[drawn]
    return {
        "names": [names[index] for index in drawn],
        "rows": (100 * np.stack([shares, np.minimum(low, shares), np.maximum(high, shares)], -1)).tolist(),
        "numbered": len(drawn) <= _CLASSES_TO_NUMBER,
    }


def _confusions(beliefs: Beliefs, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    wrong = beliefs.concentration * (1 - np.eye(len(names)))
    for true, given in zip(
        *np.unravel_index(np.argsort(-wrong, None, "stable")[:_CONFUSIONS_TO_SHOW], wrong.shape), strict=True
    ):
        if wrong[true, given] >= 1:
            yield {
                "true": names[true],
                "given": names[given],
                "count": wrong[true, given],
                "share": beliefs.matrix[true, given],
            }


def write_report(
    path: Path, title: str, data: OwnData, beliefs: Beliefs, issues: LabelIssues, metrics: Mapping[str, Any]
) -> None:
    names = data.classes.names
    worst = [row for row in issues.ranking[:_ERRORS_TO_SHOW] if issues.error_probability[row] >= 0.05]
    errors = [
        {
            "id": data.ids[row],
            "given": names[issues.given_label[row]],
            "suggested": names[issues.suggested_label[row]],
            "probability": issues.error_probability[row],
            **_example(data, row),
        }
        for row in worst
    ]
    source = importlib.resources.files(__package__).joinpath("report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = template.render(
        title=title,
        num_rows=len(data.ids),
        num_classes=len(names),
        annotators=data.votes.shape[1],
        metrics=metrics,
        has_signal=issues.has_signal,
        heat_map=_heat_map(beliefs, names),
        confusions=list(_confusions(beliefs, names)),
        errors=errors,
        columns=column_lines(data),
    )
    path.write_text(page, "utf-8")
