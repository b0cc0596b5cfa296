"""The verdicts as tables: ranked, and as added columns of the user's own sheet."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..labels import BLANK
from ..noise.verdicts import LabelIssues
from ..tables.sheets import Sheet
from ..tables.writing import write_csv, write_sheet


def _columns(issues: LabelIssues, class_names: Sequence[str]) -> dict[str, list[Any]]:
    def names(indices: Any) -> list[str]:
        return ["" if index == BLANK else class_names[index] for index in indices]

    rounded = [float(f"{probability:.6g}") for probability in issues.error_probability]
    return {
        "given_label": names(issues.given_label),
        "suggested_label": names(issues.suggested_label),
        "error_probability": rounded,
        "flagged": issues.flagged.tolist(),
    }


def write_label_issues(
    path: Path, issues: LabelIssues, ids: Sequence[str], class_names: Sequence[str]
) -> None:
    columns = {"id": ids, **_columns(issues, class_names)}
    write_csv(path, columns, ([column[row] for column in columns.values()] for row in issues.ranking))


def checked_sheet_name(path: Path) -> str:
    return f"{path.stem}_checked{path.suffix}"


def write_checked_sheet(folder: Path, sheet: Sheet, issues: LabelIssues, class_names: Sequence[str]) -> None:
    write_sheet(folder / checked_sheet_name(sheet.path), sheet, _columns(issues, class_names))
