"""A config file, and the cells that it asks for. A cell is one training run."""

import dataclasses
import json
import pkgutil
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ifnoise_jax.errors import InputError, require_known
from ifnoise_jax.methods import METHODS, Entry
from ifnoise_jax.models.catalogue import MODELS
from ifnoise_jax.support.settings import declared_settings
from ifnoise_jax.training.options import Options

FOLDER = Path(__file__).parent / "configs"
SCALES = ("cpu", "paper")


def method_entry(name: str) -> Entry:
    """A name of ours, or `module:function` for a function from settings to stages."""
    if ":" in name and name not in METHODS:
        try:
            METHODS[name] = Entry(pkgutil.resolve_name(name), "your own")
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"cannot import the method {name}: {error}") from None
    require_known("method", name, METHODS)
    return METHODS[name]


class Cell(NamedTuple):
    data: str
    noise: str
    method: str
    model: str
    settings: dict[str, Any]
    seed: int
    rows: int | None = None  # a try may train on the first rows alone

    @property
    def key(self) -> str:
        """Equal for the same run, whichever config asks for it and however often it is scored."""
        settings = {name: value for name, value in self.settings.items() if name != "monitor_every"}
        return json.dumps(self._replace(settings=settings), sort_keys=True)


@dataclasses.dataclass(frozen=True)
class Block:
    """One table: a data set and a network, with methods down and noises across.

    Attributes:
        minutes: roughly what a cell takes, on one core at `cpu` scale and on one GPU at `paper` scale.
        tables: the metrics to tabulate.
        more_seeds: the noises that get another count of seeds.
        settings: each goes to the methods that take it.
        variants: rows that are a method with other `settings`, or with a `noise` of their own.
        tries: by row, changes to its settings. The runner keeps the one that is best on the clean slice.
        try_rows: a try trains on so many rows, and takes about `try_minutes`. By default it is a whole cell.
    """

    data: str
    model: str
    methods: list[str]
    noises: list[str]
    minutes: float
    tables: list[str] = dataclasses.field(default_factory=list)
    seeds: int = 1
    more_seeds: dict[str, int] = dataclasses.field(default_factory=dict)
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    variants: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    tries: dict[str, list[dict[str, Any]]] = dataclasses.field(default_factory=dict)
    try_rows: int | None = None
    try_minutes: float | None = None

    def cells(self, row: str, noise: str, seeds: list[int] | None = None) -> Iterator[Cell]:
        variant = self.variants.get(row, {})
        method = variant.get("method", row)
        owners = (method_entry(method).build, MODELS[self.model].build, Options)
        taken = {name for owner in owners for name in declared_settings(owner)}
        shared = {name: value for name, value in self.settings.items() if name in taken}
        settings = {**shared, **variant.get("settings", {})}
        for seed in seeds or range(self.more_seeds.get(noise, self.seeds)):
            yield Cell(self.data, variant.get("noise", noise), method, self.model, settings, seed)

    def all_cells(self) -> list[Cell]:
        return [cell for row in self.methods for noise in self.noises for cell in self.cells(row, noise)]


@dataclasses.dataclass(frozen=True)
class Config:
    """`plot` is "curves", "by noise" or nothing, and shows the metrics in `plotted`.

    `published[data][method]` holds the paper's figure under each of `noises`.
    """

    name: str
    title: str
    noises: list[str]
    blocks: dict[str, list[Block]]
    plot: str | None
    plotted: list[str]
    published: dict[str, dict[str, list[float]]]


def config_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def load_config(name: str) -> Config:
    """By its name, or by the path of a file."""
    path = Path(name)
    if not path.is_file():
        require_known("config", name, config_names())
        path = FOLDER / f"{name}.toml"
    stored = tomllib.loads(path.read_text())
    common = {
        field: stored[field] for field in ("methods", "noises", "variants", "tables") if field in stored
    }
    return Config(
        path.stem,
        stored["title"],
        stored["noises"],
        {scale: [Block(**{**common, **block}) for block in stored.get(scale, [])] for scale in SCALES},
        stored.get("plot"),
        stored.get("plotted", []),
        stored.get("published", {}),
    )
