"""The run folder. `metrics.json` is written last, so a folder that has it holds a whole run."""

import contextlib
import importlib.metadata
import itertools
import json
import platform
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from .. import __version__
from ..errors import InputError
from ..tables.writing import write_csv
from ..training.checkpoint import require_same

FORMAT_VERSION = 1
CONFIG, METRICS = "config.json", "metrics.json"
_OUTPUTS = (
    METRICS, CONFIG, "transition_matrix.csv", "history.csv", "training.png", "model.json",
    "model.safetensors", "preprocessing.json", "preprocessing.safetensors", "label_issues.csv", "report.html",
)  # fmt: skip
_SCRATCH = ".writing"


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """One of a run's own files, if this release can read its format."""
    try:
        content = json.loads(path.read_text("utf-8"))
        newer = content["format_version"] > FORMAT_VERSION
    except FileNotFoundError:
        raise InputError(f"{path.parent} holds no finished run: {path.name} is missing") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or is not from ifnoise") from None
    if newer:
        raise InputError(f"{path} is from a newer ifnoise_jax; upgrade to open it")
    return content


def write_matrix(path: Path, matrix: np.ndarray, class_names: Sequence[str]) -> None:
    rows = matrix.astype(np.float64) / matrix.sum(1, keepdims=True, dtype=np.float64)
    lines = ([name, *(f"{value:.9g}" for value in row)] for name, row in zip(class_names, rows, strict=True))
    write_csv(path, ["true_class", *class_names], lines)


def write_history(path: Path, history: Sequence[Mapping[str, Any]]) -> None:
    names = list(dict.fromkeys(name for entry in history for name in entry))
    write_csv(path, names, ([entry.get(name, "") for name in names] for entry in history))


def package_versions() -> dict[str, str]:
    found = {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "flax", "optax", "numpy")}
    return {"ifnoise_jax": __version__, "python": platform.python_version(), **found}


def unused_path(name: str) -> Path:
    """runs/NAME, or runs/NAME-2 and so on."""
    paths = (Path("runs", f"{name}-{number}" if number > 1 else name) for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _wait_for_other_hosts(name: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


class RunFolder:
    """An earlier run's results stay in place until this one's are whole. Other files are never touched."""

    def __init__(self, path: Path, overwrite: bool = False, resume: bool = False) -> None:
        self.path, self.resume, self.checkpoints = path, resume, path / "checkpoints"
        self.is_writer, self.replaces = jax.process_index() == 0, overwrite or resume
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; --out must be a folder")
        self._started = self.checkpoints / CONFIG
        self._unfinished = self._started.exists() and any(self.checkpoints.glob("*/*"))
        if not self._started.exists() and any(self.checkpoints.glob("*")):
            raise InputError(
                f"{self.checkpoints} holds files that are not from ifnoise; choose another --out"
            )
        if not self.replaces:
            if self._unfinished:
                raise InputError(
                    f"{path} holds an unfinished run; add --resume, or --overwrite to start afresh"
                )
            if any((path / name).exists() for name in _OUTPUTS):
                raise InputError(f"{path} already holds a run; choose another --out, or add --overwrite")

    def finished_metrics(self, config: Mapping[str, Any]) -> dict[str, Any] | None:
        """Under --resume, the metrics of this same run if it is already over."""
        if not self.resume or self._unfinished or not (self.path / METRICS).exists():
            return None
        stored = read_json(self.path / CONFIG)
        require_same({name: stored.get(name) for name in config}, config, self.path)
        return read_json(self.path / METRICS)

    def begin(self, config: Mapping[str, Any]) -> None:
        continuing = self.resume and self._unfinished
        if continuing:
            stored = read_json(self._started)
            require_same({name: stored.get(name) for name in config}, config, self.path)
        _wait_for_other_hosts("every host has looked at the folder")
        if self.is_writer and not continuing:
            self._drop_checkpoints()
            (self.path / _SCRATCH).mkdir(parents=True)
            write_json(self.path / _SCRATCH / CONFIG, {"format_version": FORMAT_VERSION, **config})
            (self.path / _SCRATCH).rename(self.checkpoints)
        _wait_for_other_hosts("the folder is ready")

    def _drop_checkpoints(self) -> None:
        scratch = self.path / _SCRATCH
        shutil.rmtree(scratch, ignore_errors=True)
        if self.checkpoints.exists():
            shutil.rmtree(self.checkpoints.rename(scratch))  # a kill must not leave half a checkpoint

    @contextlib.contextmanager
    def results(self, config: Mapping[str, Any], metrics: Mapping[str, Any]) -> Iterator[Path]:
        """A scratch folder to write into. Its files take their places only if all were written."""
        scratch = self.path / _SCRATCH
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        yield scratch
        write_json(
            scratch / CONFIG, {"format_version": FORMAT_VERSION, **config, "versions": package_versions()}
        )
        write_json(scratch / METRICS, {"format_version": FORMAT_VERSION, **metrics})
        for name in _OUTPUTS:
            (self.path / name).unlink(missing_ok=True)
        for file in sorted(scratch.iterdir(), key=lambda file: file.name == METRICS):
            file.replace(self.path / file.name)
        self._drop_checkpoints()
