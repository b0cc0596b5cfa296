"""Gradient-boosted trees, from scikit-learn. They are stored as arrays, so predicting needs only NumPy."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ...models.terms import Term
from .estimator import EstimatorLearner, posterior_under
from .interface import Fit, TrainingSet, row_losses

# Small trees and few of them: more fit wrong labels sooner, and would be most of a run's time.
_DEPTH = 5
_LEAVES = 12
_TREES = 80  # in one fit, over all classes
_MOST_COLUMNS, _CUTS = 100, 3000  # places to split at, over all columns


def boosting_rounds(num_classes: int) -> int:
    """That the budget buys. A round has a tree for each class, or one for two classes."""
    return _TREES // (1 if num_classes == 2 else num_classes)


class TreesLearner(EstimatorLearner):
    def __init__(self, training: TrainingSet) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier

        rounds = boosting_rounds(training.num_classes)
        boosting = HistGradientBoostingClassifier(
            learning_rate=min(0.5, 8 / rounds),
            max_iter=rounds,
            max_depth=_DEPTH,
            max_leaf_nodes=_LEAVES,
            l2_regularization=3.0,
            early_stopping=False,
            random_state=training.seed,
        )
        super().__init__(training, boosting)
        # A table's numbers vary most, then its common categories, and an encoder's features least.
        order = np.argsort(-training.features.dense.var(0), kind="stable")
        self.name = "trees"
        self._columns = order[np.ptp(training.features.dense, axis=0)[order] > 0][:_MOST_COLUMNS]
        # Cutting the columns once spares each fit its weighted quantiles, which take longer than its trees.
        values = training.features.dense[:, self._columns]
        count = min(_CUTS // max(len(self._columns), 1), 250)
        self._cuts = np.quantile(values, np.linspace(0, 1, count), axis=0, method="lower")
        self.inputs = np.asarray(sum((values > cut).astype(np.uint8) for cut in self._cuts))

    def trained(self, weights: np.ndarray, posterior: np.ndarray) -> Any:
        # Where another program holds a core, OpenMP's threads wait on it for a hundred times as long.
        with threadpool_limits(1, "openmp"):
            return super().trained(weights, posterior) if len(self._columns) else None

    def _in_full(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A tree's columns and thresholds level by level, and its leaves. An early leaf is repeated below."""
        children = np.where(nodes["is_leaf"], np.arange(len(nodes)), [nodes["left"], nodes["right"]]).T
        levels = [np.zeros(1, int)]
        for _ in range(_DEPTH):
            levels.append(children[levels[-1]].ravel())
        splits = np.concatenate(levels[:-1])
        column, cut = (nodes[name][splits].astype(int) for name in ("feature_idx", "num_threshold"))
        return self._columns[column], self._cuts[cut, column], nodes["value"][levels[-1]]

    def term_of(self, trained: Any) -> Term:
        if trained is None:
            return super().term_of(trained)
        # scikit-learn has no public view of these trees, so pyproject.toml bounds its version.
        trees = [self._in_full(tree.nodes) for each in trained._predictors for tree in each]
        basis = dict(
            zip(("columns", "thresholds", "leaves"), map(np.array, zip(*trees, strict=True)), strict=True)
        )
        # With two classes there is one tree a round, for the second.
        owners = np.eye(self.training.num_classes, dtype=np.float32)[
            trained.classes_[-trained.n_trees_per_iteration_ :]
        ]
        bias = np.ravel(trained._baseline_prediction) @ owners
        bias[np.setdiff1d(np.arange(len(bias)), trained.classes_)] = bias.min() - 5
        return Term("trees", basis, np.tile(owners, (trained.n_iter_, 1)), bias.astype(np.float32))

    def would_add_to(self, rival: Fit, likelihood: np.ndarray) -> bool:
        """Six fits take long, so one fold goes first: is it likelier under their mean than under `rival`?"""
        training = self.training
        rows = np.flatnonzero(training.fold == 0)
        likelihood = likelihood[: len(training.fold)]
        trained = self.trained(training.fit_weights()[0], posterior_under(0 * likelihood, likelihood))
        own = self.term_of(trained).logits(training.features.take(rows))
        theirs = rival.held_out_logits[rows]
        gains = row_losses(theirs, likelihood[rows]) - row_losses((own + theirs) / 2, likelihood[rows])
        return bool(gains.sum() > np.linalg.norm(gains))  # by a standard error
