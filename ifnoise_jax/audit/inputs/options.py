"""How to read a user's own data: the command line's flags, and `audit_labels`'s arguments."""

import collections
import contextlib
import dataclasses
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from ...errors import InputError
from ..encoders.interface import Encoding
from ..encoders.preprocessing import encoding_of
from ..files.formats.catalogue import FORMATS, read_table
from ..files.frames import sheet_of_frame
from ..files.run_files import CONFIG, read_json
from ..files.several_files import SeveralFiles
from ..files.sheets import ReaderOptions, Sheet, folded
from ..files.tools.catalogue import recognise
from ..files.values import Conventions

Source: TypeAlias = Path | pd.DataFrame | SeveralFiles


def named_predictions(given: Any) -> dict[str, Any]:
    """Files are named by their stems."""
    if isinstance(given, Mapping):
        return {str(name): Path(each) if isinstance(each, str) else each for name, each in given.items()}
    if given is None:
        return {}
    # A list of strings is of files if they have files' endings, and else of predicted labels.
    if isinstance(given, list | tuple) and all(
        isinstance(each, Path) or (isinstance(each, str) and Path(each).suffix.lower() in (*FORMATS, ".gz"))
        for each in given
    ):
        named = {Path(Path(each).name.removesuffix(".gz")).stem: Path(each) for each in given}
        if len(named) < len(given):
            raise InputError(
                "two files of predictions have one name, by which each model is known; rename one"
            )
        return named
    return named_predictions([Path(given)]) if isinstance(given, str | Path) else {"predictions": given}


def _root_of(path: Path) -> Path | None:
    """A checked copy keeps the user's paths as typed, so its run says where they start."""
    if "_checked" not in path.name:
        return None
    with contextlib.suppress(InputError, KeyError, TypeError):
        config = read_json(path.parent / CONFIG)
        root = path.parent / config["paths_start"] if "paths_start" in config else Path(config["data"]).parent
        return root if root.is_dir() else None
    return None


@dataclasses.dataclass(frozen=True)
class FileOptions:
    """How a file is written, where it does not show that itself."""

    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    no_header: bool = False
    header_line: int | None = None
    separator: str | None = None
    quotes: str | None = None
    keep_rows: bool = False
    part: str | None = None
    image_root: str | Path | None = None
    words: str | None = None

    @classmethod
    def among(cls, flags: dict[str, Any]) -> Any:
        return cls(
            **{field.name: flags[field.name] for field in dataclasses.fields(cls) if field.name in flags}
        )

    @property
    def conventions(self) -> Conventions:
        return Conventions(self.decimal, self.dates)

    def _read(self, path: Path, wanted: Collection[str], for_training: bool, by_word: bool) -> Sheet:
        own = {name: getattr(self, name) for name in ReaderOptions._fields if hasattr(self, name)}
        return read_table(path, ReaderOptions(wanted, **own, for_training=for_training, by_word=by_word))

    def open(
        self, source: Source, wanted: Collection[str], for_training: bool = True, by_word: bool = False
    ) -> Sheet:
        if isinstance(source, pd.DataFrame):
            sheet = sheet_of_frame(source)
        elif isinstance(source, SeveralFiles):
            sheet = source.read(lambda path: self._read(path, wanted, for_training, by_word))
        else:
            sheet = self._read(source, wanted, for_training, by_word)
            sheet.root = _root_of(source)
        if self.image_root and not sheet.label_column:
            sheet.root = Path(self.image_root)
        return recognise(sheet)


@dataclasses.dataclass(frozen=True)
class DataOptions(FileOptions):
    task: str | None = None
    label: Sequence[str] = ()
    id: str | None = None
    ignore: Sequence[str] = ()
    verified: str | None = None
    verified_by: str | None = None
    truth: str | None = None
    test: Source | None = None
    pixels: bool = False
    image_size: int | None = None
    annotator: str | None = None
    votes: Source | None = None
    group: str | None = None
    encoder: Sequence[str] = ()
    kind: Sequence[str] = ()  # COLUMN=KIND
    as_classes: bool = False
    no_vote: Sequence[str] = ()
    tag_separator: str | None = None
    predicted: str | None = None
    pair: Sequence[str] = ()
    data_files: Sequence[Path] = ()  # where the data is several
    reviews: Sequence[Path] = ()
    rename: Sequence[str] = ()  # OLD=NEW
    gold: str | None = None
    by: str | None = None
    predictions: Any = ()  # files; or from Python a frame, an array, or a mapping from names to any of these

    @property
    def has_predictions(self) -> bool:
        return bool(named_predictions(self.predictions))

    @property
    def encoders(self) -> Encoding:
        return encoding_of(self.conventions, self.image_size, self.pixels, self.encoder)

    @property
    def files(self) -> list[Path]:
        named = named_predictions(self.predictions)
        return [
            path
            for path in (self.test, self.votes, *named.values(), *self.data_files)
            if isinstance(path, Path)
        ]

    def kinds(self) -> dict[str, str]:
        if odd := next((each for each in self.kind if "=" not in each), None):
            raise InputError(f"--kind takes COLUMN=KIND, as in zip=categories, not {odd!r}")
        return {each.rpartition("=")[0]: each.rpartition("=")[2].lower() for each in self.kind}

    def renaming(self) -> dict[str, str]:
        pairs = [each.rpartition("=") for each in self.rename]
        if not all(old.strip() and new.strip() for old, _, new in pairs):
            raise InputError("--rename takes OLD=NEW, as in --rename soccer=football tennis=sport")
        return {old.strip(): new.strip() for old, _, new in pairs}

    def roles(self) -> dict[str, str]:
        """Each column that a flag names, and what it is for."""
        single = (
            (self.id, "id"),
            (self.annotator, "who gave the label"),
            (self.verified, "marks the verified rows"),
            (self.truth, "truth, to score alone"),
            (self.gold, "true labels, on a random sample"),
        )
        named = [
            *((name, "label") for name in self.label),
            *((name, role) for name, role in single if name),
            *((name, "left out on request") for name in self.ignore),
        ]
        uses = collections.Counter(folded(name) for name, _ in named)
        if twice := next((name for name, _ in named if uses[folded(name)] > 1), None):
            raise InputError(f"the column {twice!r} is named twice; give each column one role")
        return ({self.group: "keeps its rows in one fold"} if self.group else {}) | dict(named)

    def stored(self) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            return (
                "a data frame"
                if isinstance(value, pd.DataFrame)
                else str(value)
                if isinstance(value, Path)
                else value
            )

        flags = {name: plain(value) for name, value in vars(self).items()}
        return flags | {
            "reviews": [*map(str, self.reviews)],
            "data_files": [*map(str, self.data_files)],
            "predictions": list(named_predictions(self.predictions)),
        }
