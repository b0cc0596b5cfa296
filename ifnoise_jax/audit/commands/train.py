"""From what a user asked for to a request and a folder, for the command line and for Python alike."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...rows.arrays import as_key
from ...support.paths import is_remote
from ..auto.plans import AUTO
from ..files.run_files import CONFIG, read_json
from ..files.several_files import SeveralFiles
from ..inputs.options import DataOptions, Source
from ..store.folder import RunFolder, unused_path
from ..store.remote_folder import RemoteFolder
from ..tasks.catalogue import task_name_for, task_named
from ..tasks.pairs.task import PairTask
from .check import run_check
from .compare import Scoring, run_comparison
from .own_data import run_named_auto, run_own
from .request import Request, request_of

Asked = tuple[
    str | None, str | None, int, Mapping[str, Any]
]  # the method, the model, the seed and the settings
Place = tuple[Path | None, bool, bool]  # --out, --overwrite and --resume


def folder_for(request: Request, place: Place, shared: bool = False) -> RunFolder:
    """Hosts that are `shared` must agree on a name, so they take no new number."""
    out, overwrite, resume = place
    parts = (Path(request.data).stem, *([request.noise] if request.noise != "none" else []), request.method)
    name = re.sub(r"[^\w.]+", "-", "-".join(parts))
    return (RemoteFolder if is_remote(out) else RunFolder)(
        out or (Path("runs", name) if overwrite or resume or shared else unused_path(name)), overwrite, resume
    )


def _name_of(source: Source) -> str:
    return str(source) if isinstance(source, Path | SeveralFiles) else "data"


def start_own(
    source: Source, reading: DataOptions, asked: Asked, place: Place, tell: Callable[[str], object]
) -> tuple[Path, dict[str, Any]]:
    method, model, seed, settings = asked
    method = (method or ("tv-if" if model or reading.pixels else AUTO)).lower()
    if not (model or method == AUTO):
        model = "cnn" if reading.pixels else "mlp"
    request = Request(
        _name_of(source), "none", method, model and model.lower(), seed, None, settings
    ).checked()
    folder = folder_for(request, place)
    reading = dataclasses.replace(
        reading,
        task=task_name_for(source, reading.task or (PairTask.name if reading.pair else None)),
        data_files=getattr(source, "paths", ()),
    )
    return folder.address, run_own(source, request, reading, folder, tell)


def start_check(
    run: Path, source: Source, flags: Mapping[str, Any], place: Place, tell: Callable[[str], object]
) -> tuple[Path, dict[str, Any]]:
    request = Request(_name_of(source), "none", AUTO, None, read_json(run / CONFIG).get("seed", 0))
    folder = folder_for(dataclasses.replace(request, method="check"), place)
    return folder.address, run_check(run, source, request, flags, folder, tell)


def start_comparison(
    source: Source,
    reading: DataOptions,
    scoring: Scoring,
    seed: int,
    place: Place,
    tell: Callable[[str], object],
) -> tuple[Path, dict[str, Any]]:
    as_key(seed)
    if "compare" not in task_named(task_name_for(source, reading.task)).offers:
        raise InputError(f"compare does not serve --task {reading.task}; train takes its --predictions")
    request = Request(_name_of(source), "none", AUTO, None, seed)
    folder = folder_for(dataclasses.replace(request, method="compare"), place)
    reading = dataclasses.replace(reading, task=task_name_for(source, reading.task))
    return folder.address, run_comparison(source, request, reading, scoring, folder, tell)


def upgrade(path: Path, data: Path, tell: Callable[[str], object]) -> None:
    """Refits a run of format 1, with the flags that it was given. It kept no out-of-fold predictions."""
    config = read_json(path / CONFIG)
    if config["format_version"] > 1:
        raise InputError(
            f"{path} needs no --data; for an edited table, train again with --overwrite, which keeps the "
            "reviews"
        )
    if "settings" not in config:
        raise InputError(f"{path} trained a network on a named data set, so it has no verdicts to review")
    request = request_of(config)
    folder = RunFolder(path, overwrite=True)
    if "noise" in config:
        run_named_auto(dataclasses.replace(request, noise=config["noise"]), folder)
        return
    test = Path(config["test"]) if config.get("test") else None
    if test and not test.exists():
        tell(f"The test set {test} is no longer there, so the model is not scored.")
    reading = DataOptions.among(config | {"reviews": (), "test": test if test and test.exists() else None})
    run_own(data, dataclasses.replace(request, data=str(data)), reading, folder, tell)
