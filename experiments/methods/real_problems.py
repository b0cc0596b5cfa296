"""Real labels for the unlike benchmark: clean outcomes that no model can foretell, and people's mistakes."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import scale

from .unlike_problems import Draw

_TEST_ROWS = 2000
_WORDS = 300


def _split(
    inputs: np.ndarray, labels: np.ndarray, truth: np.ndarray, test_rows: int, steps: int, batch_size: int
) -> Draw:
    inputs = inputs.astype(np.float32)
    return Draw(
        inputs[test_rows:],
        labels[test_rows:],
        inputs[:test_rows],
        truth[:test_rows],
        int(truth.max()) + 1,
        steps,
        batch_size,
    )


def _outcomes(path: Path, seed: int) -> Draw:
    table = pd.read_csv(path).sample(7000, random_state=seed)
    labels = np.unique(table.pop("label"), return_inverse=True)[1]
    categories = table.select_dtypes(exclude="number")
    columns = table.select_dtypes("number").join(pd.get_dummies(categories.loc[:, categories.nunique() < 20]))
    return _split(scale(columns.astype(float).fillna(0)).clip(-5, 5), labels, labels, _TEST_ROWS, 400, 64)


def _next_word(path: Path, seed: int) -> Draw:
    """From random vectors of the two words before. All but the commonest words are one class."""
    words = pd.read_csv(path)["text"][:3000].str.lower().str.findall(r"\w+|\S").explode()
    tokens = pd.Index(words.value_counts().index[: _WORDS - 1]).get_indexer(words) + 1
    vectors = np.random.default_rng(seed).standard_normal((_WORDS, 48))
    inputs = np.hstack([vectors[tokens[:-2]], vectors[tokens[1:-1]]])
    return _split(inputs, tokens[2:], tokens[2:], 5 * _TEST_ROWS, 1500, 128)


def _people(path: Path, rows: int, epochs: int, seed: int) -> Draw:
    stored = np.load(path)
    chosen = np.random.default_rng(seed).permutation(len(stored["clean_label"]))[: rows + _TEST_ROWS]
    features, labels, truth = (
        stored[name][chosen] for name in ("train_features", "worse_label", "clean_label")
    )
    return _split(scale(features.astype(float)) / 3, labels, truth, _TEST_ROWS, rows * epochs // 128, 128)


def real_problems(folder: Path) -> dict[str, Callable[[int], Draw]]:
    return {
        **{
            f"`{name}`, clean": functools.partial(_outcomes, folder / f"tables/{name}.csv")
            for name in ("telco_churn", "bank", "adult")
        },
        "the next word, clean": functools.partial(_next_word, folder / "field/news/train.csv"),
        **{
            f"CIFAR-10N's features, {rows:,} rows": functools.partial(
                _people, folder / "cifar10n-features.npz", rows, epochs
            )
            for rows, epochs in ((20_000, 16), (1000, 50))
        },
    }
