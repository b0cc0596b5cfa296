"""The errors that the command line shows as one line."""

import difflib
from collections.abc import Collection


class InputError(ValueError):
    """Data, a name or a setting that cannot be used. The message says what to fix."""


class TrainingError(RuntimeError):
    """A run that started and could not finish. The message says what to try."""


class Terminated(TrainingError):
    """The run stopped on SIGTERM, after saving a checkpoint."""


def require_known(kind: str, name: str, known: Collection[str]) -> None:
    """Refuses a name outside `known`, and suggests the nearest one."""
    if name not in known:
        nearest = difflib.get_close_matches(name.lower(), list(known), n=1)
        hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
        shown = ", ".join(list(known)[:30]) + (", ..." if len(known) > 30 else "")
        raise InputError(f"unknown {kind} {name!r}{hint}; choose from: {shown}")
