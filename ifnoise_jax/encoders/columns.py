"""What kind of column each one is, and how its cells become numbers. An encoder is plain data."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from ..errors import InputError
from ..tables.sheets import Sheet, folded
from ..tables.values import Conventions, dates_of, filled_cells, looks_like_date, numbers_of

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
NUMBERS, DATES, CATEGORIES, TEXT, IMAGES, UNUSED = (
    "numbers",
    "dates",
    "categories",
    "text",
    "images",
    "unused",
)

_MOSTLY = 0.9
_MAX_CATEGORIES, _MAX_WORDS, _TEXT_WIDTH = 200, 30_000, 256
_DEVIATIONS_KEPT = 8  # one mistyped number must not swamp its column
_ID_NAME = r"(?:.*[\W_])?(?:id|uuid|guid|index|idx|key|row|no|nr|#)\.?|unnamed: \d+|column 1"
# Words, and the single characters of scripts that are written without spaces.
_TOKEN = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]{2,}"


class Encoder(NamedTuple):
    column: str
    kind: str
    note: str  # how the column was read, for a person
    words: Sequence[str] = ()  # the categories, or the vocabulary
    arrays: dict[str, np.ndarray] = {}


def _calendar(days: np.ndarray) -> np.ndarray:
    turns = 2 * np.pi * days[:, None] / [365.2425, 7, 1]
    return np.column_stack([days, np.sin(turns).round(9), np.cos(turns).round(9)])


def _measurements(column: str, kind: str, values: np.ndarray, filled: int) -> Encoder:
    known = values[~np.isnan(values[:, 0])]
    if (known == known[0]).all() and len(known) == len(values):
        return Encoder(column, UNUSED, "left out: the same in every row")
    trimmed = np.clip(known, *np.quantile(known, [0.005, 0.995], axis=0))
    spread = np.where(np.ptp(trimmed, axis=0) > 0, trimmed.std(0), known.std(0))
    gaps, unread = len(values) - filled, filled - len(known)
    note = kind + f", {gaps} gaps" * (gaps > 0) + f", {unread} other cells taken as gaps" * (unread > 0)
    spread = np.where(np.ptp(known, axis=0) > 0, spread, np.inf)
    return Encoder(column, kind, note, (), {"centre": trimmed.mean(0), "spread": spread})


def _is_numbering(name: str, numbers: np.ndarray) -> bool:
    """Whole numbers, all different, that are named as an id is or that count the rows."""
    ordered = np.sort(numbers)
    if np.isnan(numbers).any() or (numbers % 1).any() or len(np.unique(numbers)) < _MOSTLY * len(numbers):
        return False
    named = pd.Series([folded(name)]).str.fullmatch(_ID_NAME).iloc[0] or name.endswith(("Id", "ID"))
    return bool(named or (len(numbers) >= 10 and np.mean(np.diff(ordered) <= 1) >= _MOSTLY))


def _text(column: str, cells: pd.Series) -> Encoder:
    vectorizer = TfidfVectorizer(token_pattern=_TOKEN, min_df=2, max_features=_MAX_WORDS, sublinear_tf=True)
    try:
        weighted = vectorizer.fit_transform(sorted(cells))
    except ValueError:
        return Encoder(column, UNUSED, "left out: no word occurs in two rows")
    axes = randomized_svd(weighted, min(_TEXT_WIDTH, *weighted.shape), random_state=0)[2].T
    # As much weight as eight numeric columns: one would drown among them, and 256 would drown them.
    axes *= np.sqrt(8 / max((weighted @ axes).var(0).sum(), 1e-3))
    words = vectorizer.get_feature_names_out().tolist()
    arrays = {"rarity": vectorizer.idf_, "axes": axes.astype(np.float32)}
    return Encoder(column, TEXT, f"text, {len(words):,} different words", words, arrays)


def _strings(column: str, cells: pd.Series, num_rows: int) -> Encoder:
    counts = cells.map(folded).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if len(counts) == 1 and len(cells) == num_rows:
        return Encoder(column, UNUSED, "left out: the same in every row")
    worded = cells.str.contains(r"\S\s+\S|[぀-ヿ㐀-鿿]{3}").mean() > 0.5
    rarely_repeats = len(counts) > max(len(cells) / 2, 5)
    if worded and (rarely_repeats or len(counts) > _MAX_CATEGORIES):
        return _text(column, cells)
    kept = sorted(counts[counts > 1].index[:_MAX_CATEGORIES])
    if not kept or (len(counts) > _MOSTLY * len(cells) and rarely_repeats):
        return Encoder(column, UNUSED, "left out: looks like an id")
    rare = len(counts) - len(kept)
    return Encoder(
        column, CATEGORIES, f"{len(kept)} categories" + f", and {rare} rare ones" * (rare > 0), kept
    )


def fit_encoder(sheet: Sheet, column: str, conventions: Conventions) -> Encoder:
    cells = filled_cells(sheet, column)
    if cells.empty:
        return Encoder(column, UNUSED, "left out: empty")
    if cells.str.lower().str.endswith(IMAGE_SUFFIXES).mean() >= _MOSTLY:
        if any(image_path(sheet, cell).is_file() for cell in cells[:20]):
            return Encoder(column, IMAGES, "paths of images")
        raise InputError(
            f"column {column!r} names images, but {image_path(sheet, cells.iloc[0])} does not exist; "
            f"paths start from the table's folder, or leave the column out with --ignore"
        )
    if looks_like_date(cells).mean() >= _MOSTLY:
        days = dates_of(sheet, column, cells, conventions)
        if np.isfinite(days).sum() >= _MOSTLY * len(cells):
            return _measurements(column, DATES, _calendar(days), len(cells))
    numbers = numbers_of(sheet, column, cells, conventions)
    if np.isfinite(numbers).sum() < _MOSTLY * len(cells):
        return _strings(column, cells, len(sheet))
    if _is_numbering(column, numbers):
        return Encoder(column, UNUSED, "left out: looks like an id")
    return _measurements(column, NUMBERS, numbers[:, None], len(cells))


def image_path(sheet: Sheet, cell: str) -> Path:
    return (sheet.path if sheet.path.is_dir() else sheet.path.parent) / cell.strip().replace("\\", "/")


def _standardised(encoder: Encoder, sheet: Sheet, column: str, conventions: Conventions) -> np.ndarray:
    cells = filled_cells(sheet, column)
    read = functools.partial(
        dates_of if encoder.kind == DATES else numbers_of, sheet, column, cells, conventions
    )
    values: Any = read() if len(cells) else np.full(len(sheet), np.nan)
    gaps = np.isnan(values)
    if (~gaps).sum() < len(cells) / 2:
        row = next(row for row in cells.index if gaps[row])
        raise InputError(
            f"column {column!r} held {encoder.kind} in training, but line {sheet.lines[row]} of {sheet.path} "
            f"has {cells[row]!r}"
        )
    values = _calendar(values) if encoder.kind == DATES else values[:, None]
    scores = np.nan_to_num((values - encoder.arrays["centre"]) / encoder.arrays["spread"])
    return np.column_stack([scores.clip(-_DEVIATIONS_KEPT, _DEVIATIONS_KEPT), gaps])


def encode(encoder: Encoder, sheet: Sheet, conventions: Conventions) -> np.ndarray:
    """[N, width]. A gap is the mean and a mark; an unseen category or word is all zeros."""
    column = sheet.require(encoder.column)
    if encoder.kind in (NUMBERS, DATES):
        return _standardised(encoder, sheet, column, conventions).astype(np.float32)
    if encoder.kind == CATEGORIES:
        place = {word: index for index, word in enumerate(encoder.words)}
        places = [place.get(folded(cell), -1) for cell in sheet.text(column)]
        return np.eye(len(place) + 1, len(place), dtype=np.float32)[places]
    counts = CountVectorizer(token_pattern=_TOKEN, vocabulary=encoder.words, dtype=np.float32).transform(
        sheet.text(column)
    )
    counts.data = (1 + np.log(counts.data)) * encoder.arrays["rarity"][counts.indices]
    return np.asarray(normalize(counts) @ encoder.arrays["axes"], np.float32)
