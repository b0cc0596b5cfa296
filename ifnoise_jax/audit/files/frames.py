"""A pandas data frame as a sheet."""

from pathlib import Path

import pandas as pd

from ...errors import InputError
from .sheets import Sheet, require_distinct


def sheet_of_frame(frame: pd.DataFrame, name: str = "frame") -> Sheet:
    if frame.empty:
        raise InputError("the data frame is empty")
    require_distinct(Path(name), [str(column) for column in frame.columns])
    cells = {
        str(column): values.astype(object).where(values.notna(), None).tolist()
        for column, values in frame.items()
    }
    return Sheet(Path(name), dict(cells), range(1, len(frame) + 1), source=frame)
