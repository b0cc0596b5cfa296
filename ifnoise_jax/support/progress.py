"""Progress that shows in a log as well as on a terminal."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from time import monotonic
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


class ProgressBar:
    """A bar on a terminal, and elsewhere a line every `seconds`. `done` is what a resumed run begins with."""

    def __init__(
        self, doing: str, total: int, done: int = 0, seconds: float = 10, shown: bool = True
    ) -> None:
        self._doing = doing
        self._total = total
        self._seconds = seconds
        self._done = self._done_before = done
        self._began = self._last_line = monotonic()
        quiet = None if shown else True  # None: quiet but on a terminal
        self._bar = tqdm(desc=doing, total=total, initial=done, disable=quiet, leave=False, mininterval=0.5)
        self._in_lines = shown and self._bar.disable

    def describe(self, doing: str) -> None:
        self._doing = doing
        self._bar.set_description(doing, refresh=False)

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        self._bar.update(steps)
        if self._in_lines and (now := monotonic()) - self._last_line >= self._seconds:
            self._last_line = now
            left = (now - self._began) * (self._total - self._done) / (self._done - self._done_before)
            wait = f"{left:.0f} s" if left < 120 else f"{left / 60:.0f} min"
            print(
                f"{self._doing}: {self._done / self._total:.0%}, about {wait} left",
                file=sys.stderr,
                flush=True,
            )

    def close(self) -> None:
        self._bar.close()


def with_progress(items: Sequence[Item], doing: str) -> Iterator[Item]:
    with closing(ProgressBar(doing, len(items))) as progress:
        for item in items:
            yield item
            progress.advance()


def in_minutes(seconds: float) -> str:
    if seconds < 90:
        return "1 minute"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
