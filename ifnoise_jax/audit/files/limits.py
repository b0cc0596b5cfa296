"""How large a file may be. Each check comes before the memory that it guards is taken."""

import gzip
import zlib
from pathlib import Path

from ...errors import InputError

MAX_ROWS = 500_000
MAX_CELLS = 25_000_000
MAX_BYTES = 2**29
MAX_WORDS = 1_000_000
MAX_IMAGES = 100_000
_MOST_GROWTH = 200
_ALWAYS_ALLOWED = 2**25


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_BYTES >> 20} MB; take a sample of it")


def require_size(path: Path, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{path} is past the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells; take a sample of it"
        )


def unpacked_limit(path: Path, most: int = MAX_BYTES, least: int = _ALWAYS_ALLOWED) -> int:
    """Real tables shrink some 5 to 30 times."""
    return min(most, max(least, _MOST_GROWTH * path.stat().st_size))


def require_unpacked(path: Path, size: int, limit: int | None = None) -> None:
    if size > (limit := limit or unpacked_limit(path)):
        raise InputError(
            f"{path} unpacks to more than {limit >> 20:,} MB, the limit for a file of its size; take a "
            "sample of it"
        )


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_text(path: Path, encoding: str | None = None) -> str:
    require_file(path)
    try:
        with (gzip.open if is_gzip(path) else open)(path, "rb") as file:
            content = file.read(unpacked_limit(path) + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged or is not a gzip file ({error})") from None
    require_unpacked(path, len(content))
    try:
        text = content.decode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"unknown --encoding {encoding!r}; try cp1252, utf-16 or shift_jis") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text; name its encoding, as in --encoding cp1252 or "
            "--encoding utf-16"
        )
    return text


def write_text(path: Path, text: str, encoding: str | None = None) -> None:
    content = text.encode(encoding or "utf-8", "strict" if encoding else "backslashreplace")
    path.write_bytes(gzip.compress(content, mtime=0) if is_gzip(path) else content)
