"""Time and memory of `--task tokens` with the encoder's states cached, beside five plain fits."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ifnoise_jax.audit.learners.interface import Fit
from ifnoise_jax.audit.store.state import load_state
from ifnoise_jax.runtime.process import tune_process

from ..speed.measuring import IFNOISE, measure
from ..store import add_figures
from .cases import read_sentences
from .parts import plain_member


def _repeated(rows: pd.DataFrame, times: int) -> pd.DataFrame:
    """Each repeat ends in a word of its own, so its states are no copies. Repeats share a `source`."""
    more = (
        rows.assign(tokens=[[*words, str(number)] for words in rows["tokens"]], label=rows["label"] + " O")
        for number in range(1, times)
    )
    return pd.concat([rows, *more])[["tokens", "label", "id"]].rename(columns={"id": "source"})


def _plain_seconds(run: Path) -> dict[str, float]:
    """One fit for each fold: searching for the penalty, and then from nothing with the best one."""
    state = load_state(run)
    marks = [time.perf_counter()]
    (learner, fit), likelihood = plain_member(state, state.given_units, 0)
    marks.append(time.perf_counter())
    learner.refit(likelihood, Fit(0 * likelihood, np.inf, None, fit.setting))
    return dict(zip(("tuned fits", "fits"), np.diff([*marks, time.perf_counter()]).round(2), strict=True))


def _measured(rows: pd.DataFrame, folder: Path) -> dict[str, Any]:
    rows.to_json(data := folder / "rows.jsonl", orient="records", lines=True)
    command = (*IFNOISE, "train", data, "--task", "tokens", "--label", "label", "--group", "source", "--out")
    first, cached = (measure(*command, folder / name, cache=folder / "cache") for name in ("first", "cached"))
    sentences = json.loads((folder / "cached/metrics.json").read_text())["rows"]
    size = {"sentences": sentences, "words": int(rows["tokens"].str.len().sum())}
    return size | {"first": first, "cached": cached} | _plain_seconds(folder / "cached")


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.field.part_speed", description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path(), help="holds tokens/")
    parser.add_argument(
        "--times", nargs="+", type=int, default=(1, 10), help="how often the file is repeated"
    )
    arguments = parser.parse_args()
    tune_process()
    rows = read_sentences(arguments.data_dir / "tokens/crowd.conll")
    for times in arguments.times:
        with tempfile.TemporaryDirectory() as folder:
            add_figures("part_speed", str(times), _measured(_repeated(rows, times), Path(folder)))


if __name__ == "__main__":
    main()
