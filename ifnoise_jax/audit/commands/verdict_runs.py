"""An audit from any training run: verdicts written by each host, and a review that is drawn from them."""

import dataclasses
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from ...core import CompactMatrix
from ...errors import InputError
from ...rows.arrays import digest
from ...rows.labels import MAX_CLASSES, check_transition
from ...support.paths import as_path, make_folder
from ..auto.plans import AUTO
from ..files import run_files
from ..inference.beliefs import no_beliefs
from ..inputs.options import DataOptions
from ..inputs.table_features import Settled
from ..loading.training_data import read_own
from ..store.folder import RunFolder, wait_for_other_hosts
from ..store.ownership import digest_of
from ..store.verdict_shards import (
    PATTERN,
    about_shards,
    read_shards,
    rows_of_shards,
    shard_name,
    shards_in,
    write_ranked,
    write_shard,
)
from .python_arguments import reading_flags
from .request import Request
from .states import publish_without_a_model, state_of

_MAX_ROWS = 50_000
_MAX_CELLS = 20_000_000  # rows times classes


def write_verdicts(
    folder: str | Path,
    matrix: Any,
    batches: Iterable[tuple[Any, Any, Any]],
    *,
    class_names: Sequence[str] | None = None,
) -> None:
    """Ranks every label of a training run, on any number of hosts. Call it on each of them.

    Each host writes its own rows to a Parquet file, and the first ranks them in `label_issues.csv`. No host
    holds more logits than its share of a batch. `ifnoise review FOLDER` then measures the labels.

    Args:
        folder: local or remote, and seen by every host. Earlier verdicts there are replaced.
        matrix: T, such as `correction.matrix(state)`.
        batches: each is (row numbers [B], logits [B, K], labels [B]), and may be sharded. Give each row once,
            and a negative number to padding.
        class_names: [K]; by default their numbers.
    """
    out = as_path(folder)
    size = len(matrix.kept if isinstance(matrix, CompactMatrix) else matrix)
    matrix = jax.device_get(matrix) if isinstance(matrix, CompactMatrix) else check_transition(matrix, size)
    names = list(map(str, range(size) if class_names is None else class_names))
    if len(set(names)) != size or len(names) != size:
        raise InputError(f"give {size} different class_names, one for each row of the matrix")
    if (out / run_files.CONFIG).exists() or (
        (out / run_files.ISSUES).exists() and not any(out.glob(PATTERN))
    ):
        raise InputError(f"{folder} holds another run's results; choose another folder")

    def checked(rows: Any, logits: Any, labels: Any) -> tuple[Any, Any, Any]:
        if np.shape(logits) != (len(rows), size) or np.shape(labels) != np.shape(rows):
            raise InputError(f"each batch must be row numbers [B], logits [B, {size}] and labels [B]")
        return rows, logits, labels

    if jax.process_index() == 0:
        make_folder(out)
    wait_for_other_hosts("the folder is ready")
    ours = [out / shard_name(host) for host in range(jax.process_count())]
    unfinished = out / f".{ours[jax.process_index()].name}"
    write_shard(unfinished, matrix, (checked(*batch) for batch in batches), {"class_names": names})
    unfinished.rename(ours[jax.process_index()])
    wait_for_other_hosts("every host has written its verdicts")
    if jax.process_index() == 0:
        for stale in {each.name for each in out.glob(PATTERN)} - {each.name for each in ours}:
            (out / stale).unlink()
        with tempfile.TemporaryDirectory() as scratch:
            write_ranked(ranked := Path(scratch, run_files.ISSUES), ours)
            with ranked.open("rb") as source, (out / ranked.name).open("wb") as target:
                shutil.copyfileobj(source, target)


def _sample(shards: Sequence[Path], about: dict[str, Any]) -> tuple[pd.DataFrame, np.ndarray, int]:
    """Random rows with their probabilities [rows, K], and how many rows there are in all."""
    names = np.array(about["class_names"])
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"a review takes up to {MAX_CLASSES:,} classes, and these verdicts have {len(names):,}"
        )
    every_row = np.sort(read_shards(shards, ["row"])["row"])
    drawn = np.random.default_rng(0).permutation(every_row)[: min(_MAX_ROWS, _MAX_CELLS // len(names))]
    table = rows_of_shards(shards, drawn).to_pandas()
    probs = np.zeros((len(table), len(names)), np.float32)
    np.put_along_axis(probs, np.stack(table["classes"]), np.stack(table["probabilities"]), 1)
    unlisted = probs == 0
    probs += unlisted * ((1 - probs.sum(1)).clip(1e-9) / unlisted.sum(1).clip(1))[:, None]
    rows = pd.DataFrame({"id": table["id"], "label": names[table["given"]]})
    if about.get("images"):
        rows["image"] = [str(Path(about["images"], name)) for name in rows["id"]]
    return rows, probs, len(every_row)


def reviewable(folder: Path, tell: Callable[[str], object]) -> Path:
    """The folder itself; or for one of verdicts, a run within it that is drawn from them, once."""
    if (folder / run_files.STATE).exists() or not (shards := shards_in(folder)):
        return folder
    began = time.perf_counter()
    inner = folder / "review"
    name = f"verdicts {digest(np.array([digest_of(each) for each in shards], 'S'))[:12]}"
    if (inner / run_files.METRICS).exists() and run_files.read_json(inner / run_files.CONFIG)["data"] == name:
        return inner
    about = about_shards(shards)
    rows, probs, total = _sample(shards, about)
    opinions = {"the network": probs}
    reading = DataOptions(
        **reading_flags({"label": "label", "id": "id", "as_classes": True, "predictions": opinions})
    )
    request = Request(name, "none", AUTO, None, 0)
    run = RunFolder(inner, overwrite=True)
    with run.claimed([run_files.REPORT, run_files.ISSUES, *run_files.OF_A_REVIEW], []):
        data = read_own(rows, reading, Settled(classes=about["class_names"], is_only_shown=True))
        if len(rows) < total:
            data.notes.append(f"These are {len(rows):,} rows drawn at random from the run's {total:,}.")
        beliefs = no_beliefs(data.voting.votes, len(about["class_names"]))
        state = state_of(request, reading, data, beliefs, {}, opinions=opinions)
        publish_without_a_model(
            request, reading, dataclasses.replace(state, title=folder.resolve().name), run, began
        )
    tell(f"Drew {len(rows):,} of the {total:,} rows from the verdicts into {inner}.")
    return inner
