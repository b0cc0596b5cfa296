"""What a run keeps so that it can be reviewed and reported on without its data."""

import contextlib
import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save
from scipy import sparse

from ...errors import InputError
from ...rows.features import Features, TestSet
from ...rows.labels import Votes
from ...support.checksums import is_intact, sealed
from ..auto.outcome import Tuning
from ..data.contents import Contents
from ..data.duplicates import Oddities
from ..data.labelled import Labelled
from ..files.run_files import (
    CONFIG,
    EXAMPLES,
    FORMAT_VERSION,
    POSTERIOR,
    STATE,
    STATE_ARRAYS,
    TEST_EXAMPLES,
    read_json,
    write_json,
)
from ..inference.beliefs import Beliefs, Fused, Support
from ..inputs.previews import Previews
from ..inputs.row_groups import RowGroups
from ..loading.gold import Gold
from ..tasks.catalogue import task_named
from ..tasks.codebook import Codebook
from ..tasks.interface import Task
from ..tasks.records import UnitLabels
from . import format_2, format_3


class FineTuned(NamedTuple):
    """What a refit needs of the network, which it does not run."""

    before: Beliefs  # without its opinion
    weights: list[float]  # of its logits, and of `auto`'s
    thresholds: np.ndarray | None
    test_logits: np.ndarray | None


# The only types that a stored state can name.
_RECORDS: dict[str, Any] = {
    each.__name__: each
    for each in (
        Beliefs,
        Contents,
        Features,
        FineTuned,
        Fused,
        Gold,
        RowGroups,
        Labelled,
        Oddities,
        Support,
        TestSet,
        Tuning,
        UnitLabels,
        Votes,
    )
}


@dataclasses.dataclass
class State:
    """All of it is as the labels were first given. Reviews are applied to it afresh each time."""

    title: str
    task: Task
    annotators: list[str]
    previews: Previews
    contents: Contents
    data: Labelled
    readable: np.ndarray
    beliefs: Beliefs
    tuning: Tuning
    oddities: Oddities
    truth: Any  # as the task has read it, or None
    test: TestSet | None
    notes: list[str]
    metrics: dict[str, Any]  # those that no review changes
    checked: dict[str, Any] | None  # the checked copy's name, its source and each line's row
    # Other models' predictions, by name: probabilities [N, K] that judge the labels; labels [N] to score.
    opinions: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    compared: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    test_previews: Previews | None = None
    fine_tuned: FineTuned | None = None
    gold: Gold | None = None
    by: RowGroups | None = None
    batches: list[str] | None = None  # each row's file, where there were several

    @property
    def class_names(self) -> list[str]:
        return self.task.class_names

    @property
    def codebook(self) -> Codebook:
        return self.task.codebook

    @functools.cached_property
    def given_units(self) -> np.ndarray:
        return self.task.commonest(self.data.votes)

    @functools.cached_property
    def given(self) -> np.ndarray:
        """[N], by their numbers in the codebook."""
        return self.codebook.of_rows(self.given_units)

    @functools.cached_property
    def predicted(self) -> np.ndarray:
        """From the features alone."""
        return self.codebook.of_rows(self.task.decode(self.beliefs.probs))

    @functools.cached_property
    def row_doubts(self) -> np.ndarray:
        """Before any review."""
        return self.task.judge(self.beliefs, self.given).issues.error_probability

    @property
    def verified(self) -> np.ndarray:
        """[N]."""
        verified = np.zeros(len(self.readable), bool)
        if self.data.verified is not None:
            verified[self.task.row_of_example] = self.data.verified
        return verified

    @functools.cached_property
    def keys(self) -> list[str]:
        """The ids, with a count after any that repeats or is blank."""
        seen: dict[str, int] = {}
        keys = []
        for name in self.previews.ids:
            seen[name] = seen.get(name, 0) + 1
            keys.append(name if name and seen[name] == 1 else f"{name} #{seen[name]}".strip())
        return keys

    @functools.cached_property
    def row_of(self) -> dict[str, int]:
        return {key: row for row, key in enumerate(self.keys)}


def _packed(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name := str(len(arrays))] = np.ascontiguousarray(value)
        return {"array": name}
    if sparse.issparse(value):
        return {
            "sparse": [_packed(each, arrays) for each in (value.data, value.indices, value.indptr)],
            "shape": value.shape,
        }
    if isinstance(value, Task):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"task": value.name, "fields": _packed(fields, arrays)}
    if type(value).__name__ in _RECORDS:
        return {"record": type(value).__name__, "fields": _packed(value._asdict(), arrays)}
    if isinstance(value, dict):
        return {"dict": {name: _packed(each, arrays) for name, each in value.items()}}
    return value.item() if isinstance(value, np.generic) else value


def _unpacked(stored: Any, arrays: dict[str, np.ndarray], version: int) -> Any:
    unpacked = functools.partial(_unpacked, arrays=arrays, version=version)
    match stored:
        case {"array": name}:
            return arrays[name]
        case {"sparse": parts, "shape": shape}:
            return sparse.csr_array(tuple(map(unpacked, parts)), tuple(shape))
        case {"task": name, "fields": fields}:
            return task_named(name)(**unpacked(fields))
        case {"record": name, "fields": fields}:
            fields = unpacked(fields)
            if version <= 2:
                name, fields = format_2.todays_record(name, fields)
            if version <= 3:
                return format_3.todays_record(name, fields, _RECORDS)
            return _RECORDS[name](**fields)
        case {"dict": items}:
            return {name: unpacked(each) for name, each in items.items()}
    return stored


def save_state(folder: Path, state: State) -> None:
    arrays: dict[str, np.ndarray] = {}
    fields = {
        field.name: getattr(state, field.name)
        for field in dataclasses.fields(State)
        if not field.name.endswith("previews")
    }
    description = {
        "format_version": FORMAT_VERSION,
        "state": _packed(fields, arrays),
        "levels": state.previews.levels,
        "shows_test_rows": state.test_previews is not None,
    }
    (folder / STATE_ARRAYS).write_bytes(stored := save(arrays))
    write_json(folder / STATE, sealed(description, stored))
    state.previews.save(folder / EXAMPLES)
    if state.test_previews:
        state.test_previews.save(folder / TEST_EXAMPLES)


def save_posterior(folder: Path, beliefs: Beliefs) -> None:
    """As of the last refit, like the model. It spares `check` the fit of what the reviews teach."""
    (folder / POSTERIOR).write_bytes(save({"posterior": np.ascontiguousarray(beliefs.posterior)}))


def load_posterior(folder: Path, state: State) -> np.ndarray | None:
    """None where it is absent, as in format 2, or damaged."""
    with contextlib.suppress(OSError, KeyError, SafetensorError):
        posterior = load((folder / POSTERIOR).read_bytes())["posterior"]
        return posterior if posterior.shape == state.beliefs.posterior.shape else None
    return None


def load_state(folder: Path) -> State:
    config = read_json(folder / CONFIG)
    if "settings" not in config:
        raise InputError(f"{folder} trained a network on a named data set, so it has no verdicts to review")
    if config["format_version"] == 1:
        raise InputError(
            f"{folder} is from an earlier release, which kept too little; run `ifnoise review {folder} "
            f"--data {config.get('data')}` once to refit it"
        )
    description = read_json(folder / STATE)
    try:
        if not is_intact(description, stored := (folder / STATE_ARRAYS).read_bytes()):
            raise ValueError("its state does not match its checksum")
        version = description["format_version"]
        fields = _unpacked(description["state"], load(stored), version)
        previews = Previews.load(folder / EXAMPLES, description["levels"], fields["data"].features.dense)
        if version <= 2:
            fields = format_2.todays_state(fields, previews)
        if version <= 3:
            fields = format_3.todays_state(fields)
        if description.get("shows_test_rows"):
            fields["test_previews"] = Previews.load(folder / TEST_EXAMPLES, description["levels"], None)
        return State(previews=previews, **fields)
    except (OSError, KeyError, TypeError, ValueError, SafetensorError) as error:
        raise InputError(
            f"the run in {folder} is damaged ({error}); train again with --overwrite, which keeps its reviews"
        ) from None
