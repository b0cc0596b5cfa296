"""Features by which a new batch can fairly be compared with a run's rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from .table_features import Table

_HASHED_WORDS = 128


def _hashed(texts: Sequence[str]) -> np.ndarray:
    from sklearn.feature_extraction.text import HashingVectorizer

    return HashingVectorizer(n_features=_HASHED_WORDS, dtype=np.float32).transform(texts).toarray()


def without_fitted_text(
    table: Table, old: np.ndarray, new: np.ndarray, old_cells: Mapping[str, Sequence[str]]
) -> tuple[np.ndarray, np.ndarray]:
    """A text's axes were fitted to the old rows, which therefore score higher on them than any others.

    They are left out. Where no pretrained encoder reads the text, hashed words take their place.
    """
    is_kept = np.ones(old.shape[1], bool)
    hashed: list[tuple[np.ndarray, np.ndarray]] = []
    firsts = np.cumsum([0, *table.widths])[:-1]
    for encoder, first in zip(table.preprocessing.used, firsts, strict=False):
        if encoder.kind == "text":
            is_kept[first : first + encoder.arrays["axes"].shape[1]] = False
            if not encoder.settings.get("model") and encoder.column in old_cells:
                hashed.append((_hashed(old_cells[encoder.column]), _hashed(table.rows.text(encoder.column))))
    if is_kept.all():
        return old, new
    return (
        np.hstack([old[:, is_kept], *(ours for ours, _ in hashed)]),
        np.hstack([new[:, is_kept], *(theirs for _, theirs in hashed)]),
    )
