"""Arguments from Python, as the command line's flags would have given them."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import InputError, require_known
from ...support.paths import as_path
from ..files.several_files import one_source
from ..inputs.options import DataOptions, Source
from .train import Place


def source_of(data: Any) -> Any:
    return Path(data) if isinstance(data, str | os.PathLike) else data


def table_of(data: Any) -> Source:
    if isinstance(data, list | tuple) and data and all(isinstance(each, str | os.PathLike) for each in data):
        return one_source([*map(Path, data)])
    if not isinstance(source := source_of(data), Path | pd.DataFrame):
        raise InputError("data must be a data frame or a path; NoiseRobustClassifier takes arrays")
    return source


def as_flags(flags: dict[str, Any]) -> dict[str, Any]:
    if isinstance(flags.get("kind"), dict):
        flags["kind"] = [f"{column}={kind}" for column, kind in flags["kind"].items()]
    if isinstance(flags.get("rename"), dict):
        flags["rename"] = [f"{old}={new}" for old, new in flags["rename"].items()]
    if "reviews" in flags:
        runs: Any = (
            flags["reviews"]
            if isinstance(flags["reviews"], list | tuple)
            else filter(None, [flags["reviews"]])
        )
        flags["reviews"] = [Path(getattr(each, "folder", each)) for each in runs]
    for name in flags.keys() & {"label", "ignore", "encoder", "kind", "no_vote", "rename", "pair"}:
        flags[name] = [
            str(each)
            for each in ([flags[name]] if isinstance(flags[name], str | int | Path) else flags[name] or ())
        ]
    for name in flags.keys() & {"test", "votes"}:
        flags[name] = source_of(flags[name])
    return flags


def reading_flags(flags: dict[str, Any]) -> dict[str, Any]:
    for name in flags:
        require_known("argument", name, [field.name for field in dataclasses.fields(DataOptions)])
    return as_flags(flags)


def place_of(out: Any, overwrite: bool, resume: bool = False) -> Place:
    return None if out is None else as_path(out), overwrite, resume


def silent(text: str) -> None:
    pass
