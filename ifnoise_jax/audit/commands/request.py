"""What a run is asked to do."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...methods.shared.sources import ESTIMATORS
from ..auto.plans import Plan, plan_for
from ..files.side_files import read_confidence_file, read_transition_file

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

    @functools.cached_property
    def plan(self) -> Plan:
        """The method, the model and the settings, checked."""
        return plan_for(self.method, self.model, self.settings)

    def checked(self) -> "Request":
        """Refuses a wrong name or setting, before any data is read."""
        assert self.plan is not None
        return self

    @property
    def files(self) -> list[Path]:
        """Whatever may be a file that the run reads."""
        named = [
            self.data,
            self.noise.partition(":")[2],
            *map(self.settings.get, ("transition", "confidence")),
        ]
        return [Path(name) for name in named if name and isinstance(name, str)]

    def values_of_files(self, class_names: Sequence[str], num_rows: int) -> dict[str, Any]:
        """The contents of each file that a setting names."""
        settings: dict[str, Any] = {}
        transition = self.settings.get("transition")
        confidence = self.settings.get("confidence")
        if isinstance(transition, str) and transition not in ESTIMATORS and Path(transition).suffix:
            settings["transition"] = read_transition_file(Path(transition), class_names)
        if isinstance(confidence, str) and confidence != ORACLE:
            settings["confidence"] = read_confidence_file(Path(confidence), num_rows)
        return settings


def request_of(config: dict[str, Any]) -> Request:
    return Request(
        config["data"], "none", config["method"], config["model"], config["seed"], None, config["settings"]
    )
