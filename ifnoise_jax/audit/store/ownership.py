"""Which files in a folder a run wrote. No other is ever replaced or deleted."""

import hashlib
from pathlib import Path

from ...errors import InputError
from ..files.run_files import (
    CONFIG,
    FORMAT_VERSION,
    METRICS,
    OF_A_NETWORK,
    OF_AN_AUDIT,
    OF_EVERY_RUN,
    read_json,
    write_json,
)

RECORD = "files.json"

Owned = dict[str, list[str]]  # each file's digests: two while it is being replaced, none if format 1 wrote it


def digest_of(path: Path) -> str:
    summary = hashlib.sha256()
    for each in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if each.is_file():
            with each.open("rb") as file:
                summary.update(hashlib.file_digest(file, "sha256").digest())
    return summary.hexdigest()[:32]


def is_a_runs_config(path: Path) -> bool:
    try:
        return "data_digest" in read_json(path)
    except (InputError, IsADirectoryError):
        return False


def _of_format_1(folder: Path) -> Owned:
    """It kept no record, but its config says what it wrote."""
    if not is_a_runs_config(folder / CONFIG) or (config := read_json(folder / CONFIG))["format_version"] > 1:
        return {}
    data = Path(str(config.get("data")))
    names = list(OF_EVERY_RUN)
    if config.get("method") != "auto":
        names += OF_A_NETWORK
    if "settings" in config:
        names += [*OF_AN_AUDIT, f"{data.stem}_checked{data.suffix}"]
    return {name: [] for name in names if (folder / name).is_file()}


def owned_files(folder: Path) -> Owned:
    if not (folder / RECORD).exists():
        return _of_format_1(folder)
    try:
        recorded = dict(read_json(folder / RECORD)["written_by_ifnoise"])
    except (KeyError, TypeError, ValueError) as error:
        if "newer" in str(error):
            raise
        raise InputError(f"{folder / RECORD} is in the way, and is damaged or is not from ifnoise") from None
    return {
        name: digests
        for name, digests in recorded.items()
        if name in {each.name for each in folder.iterdir()}
    }


def record(folder: Path, scratch: Path, owned: Owned) -> None:
    write_json(
        scratch / RECORD,
        {"format_version": FORMAT_VERSION, "written_by_ifnoise": dict(sorted(owned.items()))},
    )
    (scratch / RECORD).replace(folder / RECORD)


def is_edited(path: Path, owned: Owned) -> bool:
    return bool(owned[path.name]) and digest_of(path) not in owned[path.name]


def is_whole(folder: Path) -> bool:
    return METRICS in owned_files(folder)
