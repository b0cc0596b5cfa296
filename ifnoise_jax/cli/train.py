"""From the command line's arguments to a run."""

import dataclasses
import re
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from ..auto.plans import AUTO
from ..datasets import DATASETS, is_named
from ..errors import InputError, require_known
from ..runs.folder import RunFolder, unused_path
from ..runs.named import run_named
from ..runs.request import Request
from ..runtime.process import join_hosts, tune_process
from .summary import summarize

_OWN_DATA_FLAGS = (
    "label",
    "id",
    "test",
    "truth",
    "verified",
    "ignore",
    "sheet",
    "decimal",
    "dates",
    "pixels",
    "image_size",
)


def _request(arguments: Namespace, settings: Mapping[str, str], named: bool) -> Request:
    model = arguments.model and arguments.model.lower()
    wants_network = named or model or arguments.pixels
    method = (arguments.method or ("tv-if" if wants_network else AUTO)).lower()
    data = arguments.data.lower() if named and arguments.data.lower() in DATASETS else arguments.data
    if not (model or named or method == AUTO):
        model = "cnn" if arguments.pixels else "mlp"
    request = Request(
        data, arguments.noise or "none", method, model, arguments.seed, arguments.data_dir, settings
    )
    request.plan  # noqa: B018 (a wrong name or setting is refused before any data is read)
    return request


def _folder(arguments: Namespace, request: Request) -> RunFolder:
    parts = (Path(request.data).stem, *([request.noise] if arguments.noise else []), request.method)
    name = re.sub(r"[^\w.]+", "-", "-".join(parts))
    reuse = arguments.resume or arguments.overwrite or arguments.distributed
    path = arguments.out or (Path("runs", name) if reuse else unused_path(name))
    return RunFolder(path, arguments.overwrite, arguments.resume)


def train_command(arguments: Namespace, settings: Mapping[str, str]) -> None:
    given = [name for name in _OWN_DATA_FLAGS if getattr(arguments, name)]
    named = is_named(arguments.data.lower()) and not (given and Path(arguments.data).exists())
    if not named and not Path(arguments.data).exists():
        if Path(arguments.data).suffix or "/" in arguments.data:
            raise InputError(f"there is no file or folder {arguments.data}")
        require_known("data set, file or folder", arguments.data, [*DATASETS, "tfds:NAME"])
    if named and given:
        raise InputError(
            f"--{given[0].replace('_', '-')} is for your own data, not for the named set {arguments.data}"
        )
    if not named and arguments.noise:
        raise InputError("--noise corrupts a named data set; your own labels are used as they are")
    request = _request(arguments, settings, named)
    if arguments.distributed:
        if not named or request.method == AUTO:
            raise InputError(
                "several hosts train a network on a named data set; auto and own data run on one"
            )
        join_hosts(arguments.coordinator, arguments.processes, arguments.process_id)
    tune_process()
    folder = _folder(arguments, request)
    if named and request.method != AUTO:
        metrics = run_named(request, folder)
    else:
        from ..runs.own import run_named_auto, run_own
        from ..runs.reading import Reading

        reading = Reading(
            **{field.name: getattr(arguments, field.name) for field in dataclasses.fields(Reading)}
        )
        metrics = run_named_auto(request, folder) if named else run_own(request, reading, folder)
    if folder.is_writer:
        print(summarize(metrics, folder.path))
