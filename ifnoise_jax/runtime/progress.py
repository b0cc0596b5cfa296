"""Progress that shows in a log as well as on a terminal."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 10

Item = TypeVar("Item")


def with_progress(items: Sequence[Item], doing: str) -> Iterator[Item]:
    if sys.stderr.isatty():
        yield from tqdm(items, doing, leave=False)
        return
    began = shown = time.monotonic()
    for done, item in enumerate(items):
        if done and (now := time.monotonic()) - shown >= _SECONDS_BETWEEN_LINES:
            left, shown = (now - began) * (len(items) - done) / done, now
            print(f"{doing}: {done / len(items):.0%}, about {left:.0f} s left", file=sys.stderr, flush=True)
        yield item
