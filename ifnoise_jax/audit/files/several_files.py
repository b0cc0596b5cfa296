"""Several files of the same columns, as one table."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

from ...errors import InputError
from .formats.catalogue import is_conll
from .limits import require_size
from .sheets import Sheet, folded, listed

BATCH_COLUMN = "(batch)"


@dataclasses.dataclass(frozen=True)
class SeveralFiles:
    paths: tuple[Path, ...]

    def __str__(self) -> str:
        return "+".join(path.stem for path in self.paths)[:80]

    def read(self, read: Callable[[Path], Sheet]) -> Sheet:
        """A column names each line's file."""
        sheets = [*map(read, self.paths)]
        first = sheets[0]
        for sheet in sheets:
            if set(map(folded, sheet.cells)) != set(map(folded, first.cells)):
                raise InputError(
                    f"{sheet.path} has the columns {listed(list(sheet.cells))}, "
                    f"and {first.path} has {listed(list(first.cells))}; give them the same"
                )
            if sheet.label_column or is_conll(sheet.path):
                raise InputError(
                    f"several files must be tables, and {sheet.path} is none; join them into one first"
                )
        count = sum(map(len, sheets))
        require_size(first.path, count, len(first.cells))
        cells: dict[str, Sequence[object]] = {
            name: [cell for sheet in sheets for cell in sheet.cells[sheet.require(name)]]
            for name in first.cells
        }
        are_alike = len({path.name for path in self.paths}) < len(self.paths)
        cells[BATCH_COLUMN] = [
            str(sheet.path) if are_alike else sheet.path.name for sheet in sheets for _ in sheet.lines
        ]
        notes = list(dict.fromkeys(note for sheet in sheets for note in sheet.notes))
        return dataclasses.replace(
            first,
            path=first.path.with_name(str(self)),
            cells=cells,
            lines=range(1, count + 1),
            notes=notes,
            source=None,
        )


def one_source(paths: Sequence[Path]) -> Path | SeveralFiles:
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("a file is named twice; name each once")
    return paths[0] if len(paths) == 1 else SeveralFiles(tuple(paths))
