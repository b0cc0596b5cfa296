"""What `train` makes of true labels, annotators and soft labels, on real wrong labels."""

import argparse
import functools
import re
import runpy
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from sklearn.linear_model import LogisticRegression

from ifnoise_jax import make_correction, rows_to_check, train
from ifnoise_jax.runtime.process import tune_process
from ifnoise_jax.training.targets import Targets

from ..field.taught import taught_predictions
from ..papers.tables import markdown_table
from ..papers.tuning import DEVELOPMENT_SEEDS
from ..store import add_figures, load_figures
from .vectors import VectorSet, load_vectors

TAUGHT = ("trec", "llm-semeval", "hausa", "yoruba", "semeval", "news", "service")
VOTED = ("labelme", "music", "weather", "polarity")
_NEWS_ROWS = 3000
_EXAMPLE = Path(__file__).parents[2] / "examples/true_labels.py"

Runs = dict[str, Callable[[], float]]


def _accuracy(data: VectorSet, predicted: np.ndarray) -> float:
    return float(100 * np.mean(predicted == data.test_truth))


def _trained(data: VectorSet, seed: int, labels: np.ndarray, **more: Any) -> float:
    result = train(seed, data.inputs, labels, num_classes=data.num_classes, **more)
    return _accuracy(data, result.model.predict(data.test_inputs))


def _noisy_then_true(data: VectorSet, labels: np.ndarray, rows: np.ndarray) -> float:
    # One row of each class, so that the model knows those that no label names.
    inputs = np.vstack([data.inputs, np.zeros((data.num_classes, data.inputs.shape[1]))])
    labels = np.append(labels, np.arange(data.num_classes))
    model = LogisticRegression(C=3, max_iter=200).fit(inputs, labels)
    return _accuracy(data, taught_predictions(model, data.inputs[rows], data.truth[rows], data.test_inputs))


def _with_true_labels(data: VectorSet, seed: int) -> Runs:
    labels = data.votes.commonest()
    generator = np.random.default_rng(seed)
    order = generator.permutation(len(labels))

    def known(count: int, wrong: int = 0) -> np.ndarray:
        truth = np.full(len(labels), -1)
        truth[order[:count]] = data.truth[order[:count]]
        truth[order[:wrong]] += np.random.default_rng(seed).integers(1, data.num_classes, wrong)
        return np.where(truth < 0, -1, truth % data.num_classes)

    def own_loop() -> float:
        predict = runpy.run_path(str(_EXAMPLE))["fit"](
            seed, data.inputs, labels, known(200), data.num_classes
        )
        return _accuracy(data, predict(data.test_inputs))

    trained = functools.partial(_trained, data, seed, labels)
    return {
        "none": trained,
        "20": lambda: trained(true_labels=known(20)),
        "200": lambda: trained(true_labels=known(200)),
        "200, a tenth wrong": lambda: trained(true_labels=known(200, 20)),
        "200, own loop": own_loop,
        "noisy, then the 200": lambda: _noisy_then_true(data, labels, order[:200]),
    }


def _with_annotators(data: VectorSet, seed: int) -> Runs:
    def dawid_skene() -> np.ndarray:
        from crowdkit.aggregation import DawidSkene

        votes = pd.DataFrame(
            {"task": data.votes.row, "worker": data.votes.annotator, "label": data.votes.label}
        )
        return DawidSkene(100).fit_predict(votes).sort_index().to_numpy(int)

    targets = Targets.of_annotators(data.votes, data.num_classes)
    votes = np.where(targets.labels.shares > 0, targets.labels.classes, -1)
    trained = functools.partial(_trained, data, seed)
    return {
        "the majority": lambda: trained(data.votes.commonest()),
        "crowd-kit's Dawid-Skene": lambda: trained(dawid_skene()),
        "`annotators=`": lambda: trained(votes, annotators=targets.side.annotators),
    }


def _linear_loop(
    method: str, inputs: Any, size: int, seed: int, batch: Callable[..., Any], steps: int = 1500
) -> tuple[Any, Any, Any]:
    """A linear model's weights, the correction and its state. `batch` maps a key and rows to x and y."""
    correction = make_correction(method, num_classes=size, steps=steps, batch_size=128)
    optimizer = optax.adamw(optax.cosine_decay_schedule(1e-2, steps), weight_decay=0.1)

    def step(carry: Any, key: jax.Array) -> tuple[Any, None]:
        weights, moments, state = carry
        rows_key, batch_key, loss_key = jax.random.split(key, 3)
        seen, labels = batch(batch_key, jax.random.randint(rows_key, (128,), 0, len(inputs)))
        gradient, state = jax.grad(
            lambda w: correction.loss(loss_key, state, seen @ w, labels), has_aux=True
        )(weights)
        updates, moments = optimizer.update(gradient, moments, weights)
        return (weights + updates, moments, state), None

    weights = jnp.zeros((inputs.shape[1], size))
    first = weights, optimizer.init(weights), correction.init(seed)
    weights, _, state = jax.lax.scan(step, first, jax.random.split(jax.random.key(seed), steps))[0]
    return weights, correction, state


def _cifar(folder: Path, rows: slice) -> tuple[Any, Any, Any]:
    stored = np.load(folder / "cifar10n-features.npz")
    features = stored["train_features"][rows].astype(np.float32)
    scaled = (features - features.mean(0)) / features.std(0) / 3
    return (
        jnp.asarray(scaled),
        jnp.asarray(stored["worse_label"][rows]),
        stored["clean_label"][rows].astype(int),
    )


def _with_soft_labels(folder: Path, kind: str, seed: int) -> Runs:
    """On clean labels."""
    inputs, _, truth = _cifar(folder, slice(15_000))
    targets = jax.nn.one_hot(truth, 10)

    def batch(key: jax.Array, rows: jax.Array) -> tuple[jax.Array, jax.Array]:
        if kind == "smoothing":
            return inputs[rows], optax.smooth_labels(targets[rows], 0.1)
        share = jax.random.beta(key, 1.0, 1.0)
        seen, labels = (share * each[rows] + (1 - share) * each[rows[::-1]] for each in (inputs, targets))
        return seen, labels

    fitted = functools.cache(lambda method: _linear_loop(method, inputs[:10_000], 10, seed, batch))

    def accuracy(method: str) -> float:
        return float(100 * np.mean((inputs[10_000:] @ fitted(method)[0]).argmax(1) == truth[10_000:]))

    def noise() -> float:
        _, correction, state = fitted("tv-if")
        return float(100 * max(state.noise.share, 1 - correction.matrix(state).diagonal().mean()))

    return {"`ce`": lambda: accuracy("ce"), "`tv-if`": lambda: accuracy("tv-if"), "noise reported": noise}


def _judged(folder: Path, seed: int) -> Runs:
    inputs, labels, truth = _cifar(folder, slice(None))
    weights, correction, state = _linear_loop(
        "tv-if", inputs, 10, seed, lambda _, rows: (inputs[rows], labels[rows])
    )
    judge = functools.partial(jax.jit(correction.judge), state, inputs @ weights, labels, features=inputs)
    doubts = np.asarray(judge().error_probability)

    def share(rows: np.ndarray) -> float:
        known = np.where(np.isin(np.arange(len(truth)), rows), truth, -1)
        return float(100 * judge(true_labels=known).error_probability.mean())

    return {
        "the truth": lambda: float(100 * np.mean(labels != truth)),
        "no true labels": lambda: float(100 * doubts.mean()),
        "200 from `rows_to_check`": lambda: share(rows_to_check(seed, doubts, 200)),
    }


def _problems(folder: Path, development: bool) -> Iterator[tuple[str, Callable[[int], Runs]]]:
    @functools.cache
    def loaded(name: str) -> VectorSet:
        data = load_vectors(folder / "field" / name)
        return data.first(_NEWS_ROWS) if name == "news" else data

    def on_set(runs: Callable[..., Runs], name: str, seed: int) -> Runs:
        return runs(loaded(name).development_slice(seed) if development else loaded(name), seed)

    yield from ((f"true/{name}", functools.partial(on_set, _with_true_labels, name)) for name in TAUGHT)
    yield from ((f"votes/{name}", functools.partial(on_set, _with_annotators, name)) for name in VOTED)
    yield from (
        (f"soft/{kind}", functools.partial(_with_soft_labels, folder, kind))
        for kind in ("mixup", "smoothing")
    )
    yield "judge/CIFAR-10N", functools.partial(_judged, folder)


def evidence_tables() -> Iterator[tuple[str, str]]:
    stored = load_figures("evidence")
    for part in ("true", "votes", "soft", "judge"):
        own = {key.partition("/")[2]: each for key, each in stored.items() if key.startswith(f"{part}/")}
        columns = [name for name in next(iter(own.values()), {}) if name != "hardware"]
        rows = [
            [
                f"`{name}`",
                *(f"{np.mean(each[column]):.1f} ± {np.std(each[column], ddof=1):.1f}" for column in columns),
            ]
            for name, each in own.items()
        ]
        if len(rows) > 2:
            rows.append(
                ["mean", *(f"{np.mean([each[column] for each in own.values()]):.1f}" for column in columns)]
            )
        yield f"evidence-{part}", markdown_table(["", *columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.methods.evidence", description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--only", default="", help="a regular expression for the problems")
    parser.add_argument("--columns", default="", help="likewise for the runs, with --development")
    parser.add_argument(
        "--development", action="store_true", help="other seeds and rows; nothing is recorded"
    )
    arguments = parser.parse_args()
    tune_process()
    warnings.simplefilter("ignore")
    for key, problem in _problems(arguments.data_dir, arguments.development):
        if not re.search(arguments.only, key):
            continue
        figures: dict[str, list[float]] = {}
        for seed in range(3):
            for column, run in problem(seed + DEVELOPMENT_SEEDS * arguments.development).items():
                if re.search(arguments.columns * arguments.development, column):
                    figures.setdefault(column, []).append(round(run(), 2))
        if arguments.development:
            print(
                key, {column: round(float(np.mean(each)), 1) for column, each in figures.items()}, flush=True
            )
        else:
            add_figures("evidence", key, figures)


if __name__ == "__main__":
    main()
