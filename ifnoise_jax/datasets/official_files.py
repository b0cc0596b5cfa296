"""Finding a data set's official files: in the user's folder, the system's, the cache, or by download."""

from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..runtime.cache import cache_folder


class Download(NamedTuple):
    url: str
    sha256: str


class OfficialFiles(NamedTuple):
    """`names` are the files to read; they may lie in one of `subfolders`, or in a downloaded archive."""

    title: str
    names: tuple[str, ...]
    downloads: tuple[Download, ...]
    subfolders: tuple[str, ...] = ()
    system_folder: Path | None = None


def _present(folder: Path, name: str) -> Path | None:
    return next((path for path in (folder / name, folder / name.removesuffix(".gz")) if path.is_file()), None)


def _look_in(root: Path, files: OfficialFiles, name_missing: bool = False) -> list[Path] | None:
    for folder in (*(root / name for name in (files.title, *files.subfolders)), root):
        found = [_present(folder, name) for name in files.names]
        if all(found):
            return [path for path in found if path]
        if any(found) and name_missing:
            raise InputError(f"{folder / files.names[found.index(None)]} is missing; {files.title} needs it")
    return None


def _unpack(archive: Path, files: OfficialFiles, folder: Path) -> None:
    """Takes the wanted files alone, so that no path in the archive decides where anything is written."""
    import tarfile

    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tarfile.open(archive) as members:
            for member in members:
                name = Path(member.name).name
                if name in files.names and (content := members.extractfile(member)):
                    (folder / f"{name}.part").write_bytes(content.read())
                    (folder / f"{name}.part").replace(folder / name)
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"{archive} is cut short or is no archive ({error}); replace the file") from None


def _download(download: Download, files: OfficialFiles, folder: Path) -> Path:
    import pooch

    try:
        return Path(
            pooch.retrieve(download.url, f"sha256:{download.sha256}", Path(download.url).name, folder)
        )
    except (OSError, ValueError) as error:  # pooch reports a wrong checksum as a ValueError
        cause = "its checksum is wrong" if "SHA256" in str(error) else type(error).__name__
        wanted = ", ".join(Path(each.url).name for each in files.downloads)
        raise InputError(
            f"could not download {download.url} ({cause}); "
            f"put {wanted} in {folder}, or in a folder given as --data-dir"
        ) from None


def locate(files: OfficialFiles, data_dir: Path | None) -> list[Path]:
    """The paths of `files.names`, in order."""
    cache = cache_folder() / files.title
    found = _look_in(data_dir, files, name_missing=True) if data_dir else None
    for folder in (files.system_folder, cache):
        found = found or (_look_in(folder, files) if folder else None)
    if found:
        return found
    for download in files.downloads:
        is_archive = download.url.endswith(".tar.gz")
        own = _present(data_dir, Path(download.url).name) if data_dir and is_archive else None
        path = own or _download(download, files, cache)
        if is_archive:
            _unpack(path, files, cache)
    found = _look_in(cache, files, name_missing=True)
    if found is None:
        raise InputError(f"the archive of {files.title} lacks {files.names[0]}; replace it")
    return found
