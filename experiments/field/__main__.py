"""`auto` on real wrong labels, beside its peers; and both again after rounds of review."""

import argparse
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from ifnoise_jax import Run, load_run
from ifnoise_jax.audit.estimation.rounds import ROUND
from ifnoise_jax.runtime.process import tune_process

from ..store import RESULTS, WORK, add_figures, load_figures
from .peers import Peers
from .sets import SETS, FieldSet, load_set
from .simulated import with_slips
from .taught import taught_predictions

SLIPPING_SETS, SLIP = ("news", "trec", "labelme"), 0.1
ROUNDS = 2
_LABELS_TO_RANK = 20


def _annotator_correlation(data: FieldSet, run: Run) -> float | None:
    if run.annotators is None:
        return None
    real = (data.votes["label"] == data.votes["id"].map(data.truth)).groupby(data.votes["annotator"]).mean()
    busy = run.annotators.query(f"labels >= {_LABELS_TO_RANK}")
    return float(spearmanr(busy["suspected_accuracy"], real[busy["annotator"]])[0])


def _reviewed(data: FieldSet, folder: Path, slip: float, seed: int) -> Iterator[dict[str, Any]]:
    run = load_run(shutil.copytree(folder, folder.with_name(f"slipping {slip}")))
    names, generator = np.array(run.classes), np.random.default_rng(seed)
    for _ in range(ROUNDS):
        truth = [run.classes.index(name) for name in data.truth[run.queue["id"]]]
        said = names[with_slips(np.array(truth), slip, len(names), generator)]
        yield data.figures(run.review(run.queue.assign(true_label=said)))


def run_ours(name: str, data: FieldSet, seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        run = data.audit(folder := Path(scratch, "run"), seed)
        first = data.figures(run) | {"annotators": _annotator_correlation(data, run)}
        found = {"rounds": [first, *_reviewed(data, folder, 0, seed)]}
        return found | (
            {"slipping": [first, *_reviewed(data, folder, SLIP, seed)]} if name in SLIPPING_SETS else {}
        )


def _corrected(peers: Peers, order: np.ndarray) -> Iterator[dict[str, float]]:
    """The best linear pipeline on the test set, as the first rows of `order` get their true labels."""
    for count in range(0, ROUND * ROUNDS + 1, ROUND):
        labels = peers.majority.copy()
        labels[order[:count]] = peers.truth[order[:count]]
        accuracy = max(
            np.mean(each.predictions(labels) == peers.test_truth) for each in peers.pipelines.values()
        )
        yield {"accuracy": float(accuracy), "left": int(np.sum(labels != peers.truth))}


def _peers(data: FieldSet, seed: int) -> Peers:
    labelled = data.truth.index.isin(data.votes["id"])
    data = data._replace(rows=data.rows[labelled], truth=data.truth[labelled])
    if not len(data.test_rows):  # the accuracy is then not shown
        data = data._replace(test_rows=data.rows, test_truth=data.truth.to_numpy())
    return Peers(data, seed)


def run_taught(name: str, data: FieldSet, seed: int) -> dict[str, Any]:
    """The best linear pipeline on the test set, as it goes on to learn the true labels of random rows."""
    peers = _peers(data, seed)
    order = np.random.default_rng(seed).permutation(len(peers.truth))
    accuracies = []
    for each in peers.pipelines.values():
        model = each.build().fit(each.features, peers.majority)
        predictions = [model.predict(each.test_features)]
        for count in range(ROUND, ROUND * ROUNDS + 1, ROUND):
            rows = order[:count]
            predictions.append(
                taught_predictions(model, each.features[rows], peers.truth[rows], each.test_features)
            )
        accuracies.append(np.mean(np.array(predictions) == peers.test_truth, 1))
    wrong = (peers.majority != peers.truth)[order]
    return {
        "rounds": [
            {"accuracy": float(best), "left": int(wrong[ROUND * number :].sum())}
            for number, best in enumerate(np.max(accuracies, 0))
        ]
    }


def run_peers(name: str, data: FieldSet, seed: int) -> dict[str, Any]:
    peers = _peers(data, seed)
    orders = {
        "cleanlab": np.argsort(-peers.cleanlab_doubt()),
        "random": np.random.default_rng(seed).permutation(len(peers.truth)),
    }
    reviews = {way: list(_corrected(peers, order)) for way, order in orders.items()}
    return {"rounds": [{**peers.figures(), "reviews": reviews}]}


SIDES = {"ours": run_ours, "peers": run_peers, "taught": run_taught}


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.field", description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path(), help="holds a folder for each set")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--rerun", action="store_true", help="measure again what is recorded")
    parser.add_argument("--development", action="store_true", help="score on training rows, with other seeds")
    arguments = parser.parse_args()
    tune_process()
    warnings.simplefilter("ignore")
    folder = WORK if arguments.development else RESULTS
    for seed in (seed + 100 * arguments.development for seed in arguments.seeds):
        for name, side in ((name, side) for name in arguments.sets for side in arguments.sides):
            key = f"{name}/{side}/{seed}"
            if arguments.rerun or key not in load_figures("field", folder):
                data = load_set(arguments.data_dir / name)
                if arguments.development:
                    data = data.part(4 * len(data.rows) // 5, np.random.default_rng(seed))
                add_figures("field", key, SIDES[side](name, data, seed), folder)


if __name__ == "__main__":
    main()
