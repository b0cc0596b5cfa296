"""`ifnoise train`."""

import dataclasses
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..audit.auto.plans import AUTO
from ..audit.commands.fine_tune import fine_tune
from ..audit.commands.named_data import load_requested, run_named
from ..audit.commands.own_data import run_named_auto
from ..audit.commands.request import Request
from ..audit.commands.train import folder_for, start_own
from ..audit.files.several_files import one_source
from ..audit.inputs.options import DataOptions
from ..audit.loading.own_images import load_own_images
from ..datasets import DATASETS, is_named
from ..errors import InputError, require_known
from ..runtime.process import join_hosts, tune_process
from ..support.paths import is_remote
from .arguments import settings_among
from .summary import Summary, summarize, tell

_ONE_HOST = (
    "several hosts train a network on a named data set or a folder of images; auto and tables run on one"
)


def _run_named(
    arguments: Namespace,
    settings: dict[str, Any],
    load: Any = load_requested,
    reading: DataOptions | None = None,
) -> Summary | None:
    data = arguments.data.lower() if arguments.data.lower() in DATASETS else arguments.data
    method = (arguments.method or (AUTO if reading else "tv-if")).lower()
    model = arguments.model and arguments.model.lower()
    if reading and method != AUTO:
        raise InputError(f"on a named set, --encoder goes with --method auto; {method} trains on the pixels")
    request = Request(
        data, arguments.noise or "none", method, model, arguments.seed, arguments.data_dir, settings
    ).checked()
    if arguments.distributed:
        if method == AUTO:
            raise InputError(_ONE_HOST)
        join_hosts(arguments.coordinator, arguments.processes, arguments.process_id)
    tune_process()
    folder = folder_for(
        request, (arguments.out, arguments.overwrite, arguments.resume), arguments.distributed
    )
    metrics = run_named_auto(request, folder, reading) if method == AUTO else run_named(request, folder, load)
    return summarize(metrics, folder.address) if folder.is_writer else None


def run(arguments: Namespace) -> Summary | None:
    source = one_source([*map(Path, arguments.data)])
    arguments.data = arguments.data[0]
    data = Path(arguments.data)
    if source != data and (arguments.distributed or not data.exists()):
        raise InputError(f"several files must all be tables on this host, and {data} is none")
    settings = settings_among(arguments)
    given = [field.name for field in dataclasses.fields(DataOptions) if getattr(arguments, field.name, None)]
    if arguments.fine_tune and (
        arguments.distributed or arguments.pixels or not data.exists() or is_remote(arguments.out)
    ):
        raise InputError("--fine-tune takes a file or folder of your own, on one host, with a local --out")
    if is_named(arguments.data.lower()) and not (given and data.exists()):
        if unfit := [name for name in given if not (arguments.encoder and name in ("encoder", "image_size"))]:
            need = "needs --encoder on" if unfit[0] == "image_size" else "is for your own data, not for"
            raise InputError(f"--{unfit[0].replace('_', '-')} {need} the named set {arguments.data}")
        return _run_named(arguments, settings, reading=DataOptions.among(vars(arguments)) if given else None)
    if not data.exists():
        if data.suffix or "/" in arguments.data:
            raise InputError(f"there is no file or folder {arguments.data}")
        require_known("data set, file or folder", arguments.data, [*DATASETS, "tfds:NAME"])
    if arguments.noise:
        raise InputError("--noise corrupts a named data set; your own labels are used as they are")
    if arguments.distributed:
        if not data.is_dir() or set(given) - {"pixels", "image_size", "test"}:
            raise InputError(_ONE_HOST)
        size = DataOptions(pixels=True, image_size=arguments.image_size).encoders.image_size
        return _run_named(
            arguments, settings, lambda request: load_own_images(data, arguments.test, size, tell)
        )
    tune_process()
    asked = (arguments.method, arguments.model, arguments.seed, settings)
    place = (arguments.out, arguments.overwrite, arguments.resume)
    folder, metrics = start_own(source, DataOptions.among(vars(arguments)), asked, place, tell)
    return summarize(fine_tune(folder, False, tell) if arguments.fine_tune else metrics, folder)
