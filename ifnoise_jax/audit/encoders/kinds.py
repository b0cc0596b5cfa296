"""Every kind of column. A new one is a file, and a line here."""

from ...errors import InputError, require_known
from .categories import CATEGORIES
from .dates import DATES
from .images import IMAGES
from .interface import Column, Encoder, Kind
from .numbers import NUMBERS
from .text import TEXT
from .times import TIMES
from .vectors import VECTORS

# From the most general to the most particular. The last is asked first.
KINDS: dict[str, Kind] = {
    "categories": CATEGORIES,
    "text": TEXT,
    "numbers": NUMBERS,
    "times": TIMES,
    "dates": DATES,
    "images": IMAGES,
    "vectors": VECTORS,
}


def fit_encoder(column: Column, kind: str | None = None) -> Encoder:
    """`kind` is the one that the user insists on."""
    if kind is None:
        return next(filter(None, (each.fit(column) for each in reversed(KINDS.values()))))
    require_known("kind of column", kind, KINDS)
    column.insisted = True
    if (encoder := KINDS[kind].fit(column)) is None:
        raise InputError(f"column {column.name!r} of {column.sheet.path} holds no {kind}")
    return encoder._replace(settings={**encoder.settings, "insisted": True})
