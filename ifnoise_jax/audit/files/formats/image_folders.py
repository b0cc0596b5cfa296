"""A folder of images as a table: a row an image, labelled by its top subfolder."""

import os
from collections.abc import Iterator
from pathlib import Path

from ....errors import InputError
from ..parts import are_parts, read_part
from ..sheets import ReaderOptions, Sheet, listed

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
FOLDER_IMAGE, FOLDER_LABEL = "image", "label"


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def _subfolders(folder: Path) -> list[str]:
    return sorted(entry.name for entry in os.scandir(folder) if entry.is_dir() and not _is_hidden(entry.name))


def _is_a_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("model.safetensors", "state.safetensors"))


def files_under(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Links are followed. One that leads back up, like a run's folder, is handed over unopened."""
    above |= {folder.resolve()}
    for path in sorted(folder.iterdir()):
        if _is_hidden(path.name):
            continue
        if path.is_dir() and path.resolve() not in above and not _is_a_run(path):
            yield from files_under(path, above)
        else:
            yield path


def _read_classes(folder: Path, opening: ReaderOptions) -> Sheet:
    images: list[Path] = []
    others: list[str] = []
    for path in files_under(folder):
        relative = path.relative_to(folder)
        if path.suffix.lower() in IMAGE_SUFFIXES:
            images.append(relative)
        else:
            others.append(relative.as_posix())
        if len(images) > opening.most_images or len(others) > 10 * opening.most_images:
            raise InputError(
                f"{folder} is past the limit of {opening.most_images:,} images; take a sample of it"
            )
    if not images:
        raise InputError(f"{folder} holds no tables and no images ({', '.join(IMAGE_SUFFIXES)})")
    labels = [path.parts[0] if len(path.parts) > 1 else "" for path in images]
    cells = {FOLDER_IMAGE: [path.as_posix() for path in images], FOLDER_LABEL: labels}
    sheet = Sheet(
        folder, dict(cells), range(1, len(images) + 1), label_column=FOLDER_LABEL, id_column=FOLDER_IMAGE
    )
    if others:
        sheet.notes.append(f"Not images, and passed over: {listed(others)}.")
    if empty := sorted(set(_subfolders(folder)) - set(labels) - set(others)):
        sheet.notes.append(f"No images, and so no class: {listed(empty)}.")
    return sheet


def read_image_folder(folder: Path, opening: ReaderOptions) -> Sheet:
    names = _subfolders(folder)
    # Classes may be called train and test too, but then they hold no classes of their own.
    if are_parts(names) and any(
        _subfolders(folder / name) for name in names if name.lower().startswith("train")
    ):
        return read_part(
            folder,
            names,
            opening,
            lambda name: _read_classes(folder / name, opening),
            lambda name: len(_subfolders(folder / name)) > 1,
        )
    return _read_classes(folder, opening)


def read_one_image(path: Path, opening: ReaderOptions) -> Sheet:
    cells = {FOLDER_IMAGE: [path.name], FOLDER_LABEL: [""]}
    return Sheet(path, dict(cells), [1], label_column=FOLDER_LABEL, id_column=FOLDER_IMAGE)
