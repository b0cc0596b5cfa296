"""The field's sets as arrays for `train`: MiniLM's vector of each text, or the numbers as they are."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ifnoise_jax.audit.encoders.choosing import ENGLISH
from ifnoise_jax.audit.encoders.sentences import SentenceEncoder
from ifnoise_jax.models.hub import Pretrained
from ifnoise_jax.rows.labels import Votes

from ..field.sets import load_set


class VectorSet(NamedTuple):
    inputs: np.ndarray
    votes: Votes
    truth: np.ndarray
    test_inputs: np.ndarray
    test_truth: np.ndarray

    @property
    def num_classes(self) -> int:
        return int(max(self.truth.max(), self.votes.label.max())) + 1

    def first(self, count: int) -> "VectorSet":
        rows = np.arange(min(count, len(self.truth)))
        return self._replace(inputs=self.inputs[rows], votes=self.votes.take(rows), truth=self.truth[rows])

    def development_slice(self, seed: int) -> "VectorSet":
        """A quarter of the training rows takes the test file's place."""
        scored, kept = np.split(
            np.random.default_rng(seed).permutation(len(self.truth)), [len(self.truth) // 4]
        )
        kept.sort()
        return VectorSet(
            self.inputs[kept],
            self.votes.take(kept),
            self.truth[kept],
            self.inputs[scored],
            self.truth[scored],
        )


def _vectors(rows: pd.DataFrame) -> np.ndarray:
    columns = rows.drop(columns="id")
    if "text" not in columns:
        return columns.to_numpy(np.float32)
    texts = columns.agg(" ".join, axis=1).tolist()
    return SentenceEncoder(Pretrained.find(ENGLISH)).encode(texts)[0]


def load_vectors(folder: Path) -> VectorSet:
    """The rows that have a label."""
    found = load_set(folder)
    rows = found.rows[found.rows["id"].isin(found.votes["id"])]
    classes = pd.Index(np.union1d(found.truth, found.votes["label"]))
    annotator, names = pd.factorize(found.votes["annotator"])
    row = pd.Index(rows["id"]).get_indexer(found.votes["id"])
    votes = Votes(row, annotator, classes.get_indexer(found.votes["label"]), len(rows), len(names))
    return VectorSet(
        _vectors(rows),
        votes,
        classes.get_indexer(found.truth[rows["id"]]),
        _vectors(found.test_rows),
        classes.get_indexer(found.test_truth),
    )
