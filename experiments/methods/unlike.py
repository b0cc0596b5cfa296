"""Each correction beside plain training, on small problems that differ in kind. It takes minutes."""

import argparse
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from jax import Array
from scipy.special import log_softmax

from ifnoise_jax import make_correction
from ifnoise_jax.runtime.compiling import jit_for_one_call, options_for_short_runs

from ..papers.tables import markdown_table, row_title
from ..papers.tuning import DEVELOPMENT_SEEDS
from ..store import RESULTS, load_figures, save_figures
from .real_problems import real_problems
from .unlike_problems import PROBLEMS, Draw

_STOPPED = "ce, tuned and stopped"
_RATE_FACTORS = (0.3, 1.0, 3.0)
_CHECKS = 20  # of the held-out labels, in a run
COLUMNS: dict[str, tuple[str, dict[str, Any]]] = {
    "ce": ("ce", {}),
    _STOPPED: ("ce", {}),
    "tv-if": ("tv-if", {}),
    "if-f": ("if-f", {}),
    "tvd": ("tvd", {}),
    "if-f as published": ("if-f", {"published": True}),
    "tvd as published": ("tvd", {"published": True}),
}
_USUAL = list(COLUMNS)[:5]
_IN_THE_README = (
    "distinct classes, 50% by instance",
    "CIFAR-10N's features, 20,000 rows",
    "CIFAR-10N's features, 1,000 rows",
    "`telco_churn`, clean",
)
_SEEDS = (0, 1, 2)

Figures = dict[str, dict[str, list[list[float]]]]  # problem -> column -> each seed's `score`


class _Network(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, inputs: Array) -> tuple[Array, Array]:
        features = nn.relu(nn.Dense(64)(nn.relu(nn.Dense(128)(inputs))))
        return nn.Dense(self.num_classes)(features), features


@functools.cache
def _trainer(
    method: str, published: bool, size: int, rows: int, steps: int, batch_size: int
) -> Callable[..., Array]:
    """(seed, draw, whether it stops early) -> the test logits. It compiles once for all of these sizes."""
    settings: dict[str, Any] = {"published": True} if published else {}
    correction = make_correction(
        method, num_classes=size, steps=steps, batch_size=batch_size, num_rows=rows, **settings
    )
    rate = optax.cosine_decay_schedule(0.05 * (batch_size / 128) ** 0.5, steps)
    network = _Network(size)
    optimizer = optax.chain(optax.add_decayed_weights(5e-4), optax.sgd(rate, 0.9))
    apply: Any = jax.jit(network.apply)

    @functools.partial(jax.jit, compiler_options=options_for_short_runs())
    def advance(
        carry: Any, key: Array, inputs: Array, labels: Array, held: int, factor: float, first: int, last: int
    ) -> Any:
        def step(number: Array, carry: Any) -> Any:
            params, moments, state = carry
            keys = jax.random.split(jax.random.fold_in(key, number))
            batch = jax.random.randint(keys[0], (batch_size,), held, rows)

            def loss(params: Any) -> Any:
                logits, features = apply(params, inputs[batch])
                return correction.loss(keys[1], state, logits, labels[batch], features=features, rows=batch)

            gradients, state = jax.grad(loss, has_aux=True)(params)
            updates, moments = optimizer.update(gradients, moments, params)
            return optax.apply_updates(params, optax.tree.scale(factor, updates)), moments, state

        return jax.lax.fori_loop(first, last, step, carry)

    @jit_for_one_call
    def begin(key: Array, example: Array) -> Any:
        params = network.init(key, example)
        return params, optimizer.init(params), correction.init(key)

    def train(seed: int, draw: Draw, stops: bool) -> Array:
        """If it `stops`, a tenth of the given labels choose the rate and the step."""
        start_key, key = jax.random.split(jax.random.key(seed))
        held = rows // 10 * stops
        passes = [stage.first_step for stage in correction.stages if stage.needs_estimate]
        ends = np.linspace(0, steps, _CHECKS + 1).astype(int).tolist() if stops else [0, *passes, steps]
        candidates = []
        for factor in _RATE_FACTORS if stops else (1.0,):
            carry = begin(start_key, draw.inputs[:1])
            for first, last in itertools.pairwise(ends):
                if first in passes:
                    logits, features = apply(carry[0], draw.inputs)
                    carry = (
                        *carry[:2],
                        correction.estimate(key, carry[2], logits, draw.labels, features=features),
                    )
                carry = advance(
                    carry, key, draw.inputs, draw.labels.astype(np.int32), held, factor, first, last
                )
                candidates.append(carry[0])

        def agreeing(params: Any) -> int:
            return int(np.sum(np.argmax(apply(params, draw.inputs[:held])[0], 1) == draw.labels[:held]))

        return apply(max(candidates[::-1], key=agreeing) if stops else candidates[-1], draw.test_inputs)[0]

    return train


def _figures(column: str, draw: Draw, seed: int) -> list[float]:
    method, settings = COLUMNS[column]
    train = _trainer(method, bool(settings), draw.num_classes, len(draw.labels), draw.steps, draw.batch_size)
    logits, truth = np.asarray(train(seed, draw, column == _STOPPED)), draw.test_truth
    predicted = logits.argmax(1)
    is_right = predicted == truth
    f1 = 2 * np.sum(is_right & (truth == 1)) / np.sum((predicted == 1).astype(int) + (truth == 1))
    lowest = min(is_right[truth == each].mean() for each in np.unique(truth))
    log_loss = -log_softmax(logits, 1)[np.arange(len(truth)), truth].mean()
    return [
        round(float(each), 3)
        for each in (100 * (f1 if draw.by_f1 else is_right.mean()), 100 * lowest, log_loss)
    ]


def score(column: str, problem: str, seed: int) -> list[float]:
    """On true labels: the accuracy or F1 and the lowest recall of any class, in percent, and the log loss."""
    return _figures(column, PROBLEMS[problem](seed), seed)


def _entry(seeds: list[list[float]]) -> str:
    scores, _, log_losses = np.array(seeds).T
    return f"{scores.mean():.1f} ± {scores.std(ddof=1):.1f} ({log_losses.mean():.2f})"


def unlike_tables() -> Iterator[tuple[str, str]]:
    """The manual's tables, by their marks."""
    figures: Figures = load_figures("unlike")
    for mark, names in (("unlike", figures), ("readme-unlike", _IN_THE_README)):
        columns = _USUAL if mark == "unlike" else _USUAL[:3]
        rows = [[name, *(_entry(figures[name][each]) for each in columns)] for name in names]
        yield mark, markdown_table(["", *map(row_title, columns)], rows)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m experiments.methods.unlike", description=__doc__)
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=_USUAL)
    parser.add_argument(
        "--data-dir", type=Path, help="for the real problems: holds tables/, field/ and cifar10n-features.npz"
    )
    parser.add_argument("--only", default="", help="a pattern of the problems' names")
    parser.add_argument("--development", action="store_true", help="use other seeds, and record nothing")
    parser.add_argument("--results", type=Path, default=RESULTS)
    arguments = parser.parse_args(argv)
    seeds = [seed + DEVELOPMENT_SEEDS * arguments.development for seed in _SEEDS]
    figures: Figures = {} if arguments.development else load_figures("unlike", arguments.results)
    problems = PROBLEMS | (real_problems(arguments.data_dir) if arguments.data_dir else {})
    for name in filter(re.compile(arguments.only).search, problems):
        draws = {seed: problems[name](seed) for seed in seeds}
        found = {
            column: [_figures(column, draws[seed], seed) for seed in seeds] for column in arguments.columns
        }
        figures[name] = {**figures.get(name, {}), **found}
        print(
            f"{name}: " + "; ".join(f"{column} {_entry(each)}" for column, each in found.items()), flush=True
        )
        if not arguments.development:
            save_figures("unlike", figures, arguments.results)


if __name__ == "__main__":
    main()
