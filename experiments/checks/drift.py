"""How often `check` says that a batch is unlike the run's rows: of random rows, and of shifted ones."""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ifnoise_jax import Run, audit_labels
from ifnoise_jax.runtime.process import tune_process

from ..field.sets import load_set
from ..store import add_figures, load_figures

_RUNS = 3
_RUN_ROWS = 400
_BATCHES = 12  # for each run
_BATCH_ROWS = 200


def _cases(folder: Path) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame, list[str]]]:
    """The rows; shifted ones, which are a table's top quarter by one column or other texts; the encoder."""
    for name, column in (("adult", "age"), ("bank", "age"), ("telco_churn", "tenure")):
        rows = pd.read_csv(folder / "tables" / f"{name}.csv")
        yield name, rows, rows[rows[column] > rows[column].quantile(0.75)], []
    others = load_set(folder / "field/service").rows["text"]
    for name, encoder in (("trec", []), ("polarity", []), ("news", ["none"])):
        data = load_set(folder / "field" / name)
        rows = data.rows[["text"]].assign(label=data.truth.to_numpy())
        yield name, rows, rows[: len(others)].assign(text=others.to_numpy()[: len(rows)]), encoder


def _is_warned_of(run: Run, batch: pd.DataFrame) -> bool:
    with tempfile.TemporaryDirectory() as out:
        return any(
            "is unlike the run's rows" in each for each in run.check(batch, out=out).metrics["findings"]
        )


def drift_sentence() -> str:
    totals = pd.DataFrame(load_figures("drift").values()).sum(numeric_only=True)
    return (
        f"It warned of {totals['false_alarms']} of {totals['random']} random batches, "
        f"and of {totals['alarms']} of {totals['shifted']} shifted ones.\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.checks.drift", description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="holds field/ and tables/")
    folder = parser.parse_args().data_dir
    tune_process()
    warnings.simplefilter("ignore")
    for name, rows, shifted, encoder in _cases(folder):
        figures = {"random": _RUNS * _BATCHES, "false_alarms": 0, "shifted": _RUNS, "alarms": 0}
        for seed in range(_RUNS):
            own = rows.sample(_RUN_ROWS, random_state=seed)
            rest = rows.drop(own.index)
            with tempfile.TemporaryDirectory() as out:
                run = audit_labels(own, "label", encoder=encoder, seed=seed, out=out)
                for number in range(_BATCHES):
                    figures["false_alarms"] += _is_warned_of(
                        run, rest.sample(_BATCH_ROWS, random_state=number)
                    )
                unseen = shifted.drop(own.index, errors="ignore")
                figures["alarms"] += _is_warned_of(run, unseen.sample(_BATCH_ROWS, random_state=seed))
        add_figures("drift", name, figures)


if __name__ == "__main__":
    main()
