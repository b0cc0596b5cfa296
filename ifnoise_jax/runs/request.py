"""What a run is asked to do."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..data.side_files import read_confidence_file, read_transition_file
from ..methods.sources import ESTIMATORS

ORACLE = "oracle"


@dataclasses.dataclass(frozen=True)
class Request:
    data: str
    noise: str = "none"
    method: str = "tv-if"
    model: str | None = None
    seed: int = 0
    data_dir: Path | None = None
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def settings_with_files(self, class_names: Sequence[str], num_rows: int) -> dict[str, Any]:
        """The settings, with the contents of each file that one of them names."""
        settings = dict(self.settings)
        transition, confidence = settings.get("transition"), settings.get("confidence")
        if isinstance(transition, str) and transition not in ESTIMATORS and Path(transition).suffix:
            settings["transition"] = read_transition_file(Path(transition), class_names)
        if isinstance(confidence, str) and confidence != ORACLE:
            settings["confidence"] = read_confidence_file(Path(confidence), num_rows)
        return settings
