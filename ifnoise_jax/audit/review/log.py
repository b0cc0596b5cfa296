"""reviews.jsonl: every sample, round and answer, a line each. It is only ever added to."""

import base64
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..files.run_files import REVIEWS

LOG_VERSION = 4
ORDER_TYPES = {"contents": "<u8", "labels": "<u4", "ids": "<u4", "sizes": "u1"}  # of its arrays, in base 64

Entry = dict[str, Any]

_TEXT = (str,)
_MAYBE_TEXT = (str, type(None))
_SHOWN: dict[str, Any] = {"id": _TEXT, "given_label": _MAYBE_TEXT}
_ANSWER = _SHOWN | {"answer": _TEXT, "true_label": _MAYBE_TEXT, "by_hand": bool}
_DESIGN = {
    "chance": list,
    "guess": list,
    "open_rows": int,
    "open_guess": float,
    "known_wrong": int,
    "all_rows": int,
}
_KEYED_ANSWER = (
    _ANSWER
    | {"key": str, "contents": dict, "reviewer": str, "time": _MAYBE_TEXT, "asked_in": _MAYBE_TEXT}
    | {"replaces": list, "settles": list}
)
_ORDER = {"key": str, "columns": list, "types": list, "purpose": str, "name": str, "older_rounds": list}
# By format, the fields of each kind of entry. An entry's kind is the one of these names that it holds.
_FIELDS: dict[int, dict[str, dict[str, Any]]] = {
    2: {"answer": _ANSWER | {"example": str}, "round": {"round": _DESIGN | {"rows": list}, "labels": str}},
    3: {
        "answer": _KEYED_ANSWER | {"sheets": int},
        "round": {
            "key": str,
            "round": _DESIGN | {"questions": list, "is_repeat": list},
            "number": int,
            "table": dict,
        },
    },
    4: {
        "answer": _KEYED_ANSWER,
        "round": {
            "key": str,
            "round": {"questions": list, "orders": list, "is_repeat": list},
            "number": int,
            "types": list,
        },
        "order": _ORDER | {"order": dict.fromkeys(ORDER_TYPES, str)},
        "shown": {"key": str, "shown": list, "asked_in": str},
        "rename": {"key": str, "rename": dict},
    },
}
_ANSWERS = ("label", "cannot tell", "junk", "undone")


def key_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


def _fault(entry: Any, fields: dict[str, Any]) -> str | None:
    """The first field that is missing or of another type."""
    for name, kind in fields.items():
        if not isinstance(entry, dict) or name not in entry:
            return name
        if isinstance(kind, dict):
            if inner := _fault(entry[name], kind):
                return inner
        elif not isinstance(entry[name], kind):
            return name
    return None


def _parsed(line: bytes) -> Entry:
    entry = json.loads(line)
    if _fault(entry, {"format_version": int}) or entry["format_version"] not in _FIELDS:
        if (
            isinstance(entry, dict)
            and isinstance(entry.get("format_version"), int)
            and entry["format_version"] > LOG_VERSION
        ):
            raise InputError("is from a newer ifnoise_jax; upgrade to open it")
        raise ValueError("it has no format_version")
    kinds = _FIELDS[entry["format_version"]]
    if fault := _fault(entry, kinds[next((kind for kind in kinds if kind in entry), "answer")]):
        raise ValueError(f"its {fault!r} is missing or wrong")
    if entry.get("answer", "label") not in _ANSWERS:
        raise ValueError("its 'answer' is of no known kind")
    for shown in entry["round"].get("questions", ()) if "round" in entry else [entry] * ("contents" in entry):
        if _fault(shown, _SHOWN | {"contents": dict}) or not all(
            isinstance(each, str) and len(bytes.fromhex(each)) == 8 for each in shown["contents"].values()
        ):
            raise ValueError("its 'contents' are missing or wrong")
    if "order" in entry:
        sizes = {name: len(base64.b64decode(entry["order"][name])) for name in ORDER_TYPES}
        if {size / np.dtype(ORDER_TYPES[name]).itemsize for name, size in sizes.items()} != {
            sizes["sizes"] or -1
        }:
            raise ValueError("its 'order' is cut short")
    return entry


class ReviewLog:
    def __init__(self, folder: Path) -> None:
        self.path = folder / REVIEWS
        self.damage: list[str] = []  # of the last reading, for the user

    def entries(self) -> list[Entry]:
        found = []
        self.damage = []
        lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        for number, line in enumerate(lines, 1):
            try:
                found += [_parsed(line)] if line.strip(b"\xef\xbb\xbf \t") else []
            except InputError as error:
                raise InputError(f"{self.path} {error}") from None
            except (ValueError, RecursionError) as error:
                cause = error if type(error) is ValueError else "it is cut short or is not JSON"
                self.damage.append(f"Line {number} of {REVIEWS} is damaged, and is kept but unused: {cause}.")
        if self.damage and not any(b'{"format_version' in line for line in lines) and not found:
            raise InputError(f"{self.path} is in the way, and is not from ifnoise; move it")
        return found

    def append(self, entries: Iterable[Entry]) -> None:
        """One write, on the disk before this returns. The system keeps appending writers apart."""
        lines = b"".join(
            json.dumps({"format_version": LOG_VERSION, **entry}).encode() + b"\n" for entry in entries
        )
        with self.path.open("a+b", buffering=0) as file:
            if file.seek(0, os.SEEK_END) and file.seek(-1, os.SEEK_END) >= 0 and file.read(1) != b"\n":
                lines = b"\n" + lines
            if file.write(lines) != len(lines):
                raise OSError(f"could not write all of the answers to {self.path}; the disk may be full")
            os.fsync(file.fileno())

    def add_new(self, entries: Iterable[Entry]) -> None:
        """Those whose keys it does not hold yet."""
        held = {entry.get("key") for entry in self.entries()}
        if new := [entry for entry in entries if entry["key"] not in held]:
            self.append(new)
