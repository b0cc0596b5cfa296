"""Short pipelines of scikit-learn, cleanlab and crowd-kit, on the same encoder and words as `auto`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.svm import SVC

from ifnoise_jax.audit.encoders.interface import Encoding
from ifnoise_jax.audit.encoders.preprocessing import fit_preprocessing
from ifnoise_jax.audit.files.frames import sheet_of_frame
from ifnoise_jax.rows.labels import Votes

from .sets import FieldSet

_ROWS_TO_TUNE_AN_SVC = 2500


class Pipeline(NamedTuple):
    """A classifier, tuned by the out-of-fold fit of the majority labels, on one view of the features."""

    build: Callable[[], Any]
    features: Any
    test_features: Any
    held_out: np.ndarray | None = None  # out-of-fold probabilities

    def predictions(self, labels: np.ndarray, kept: Any = slice(None)) -> np.ndarray:
        return self.build().fit(self.features[kept], labels[kept]).predict(self.test_features)


def _logistic(features: Any, test_features: Any, labels: np.ndarray, seed: int) -> Pipeline:
    @functools.cache
    def tried(power: int) -> Pipeline:
        build = functools.partial(LogisticRegression, C=3.0**power, max_iter=200, tol=1e-3)
        folds = StratifiedKFold(5, shuffle=True, random_state=seed)
        return Pipeline(
            build,
            features,
            test_features,
            cross_val_predict(build(), features, labels, cv=folds, method="predict_proba"),
        )

    best = 1
    for step in (-1, 1):
        while abs(best) < 6 and log_loss(labels, tried(best + step).held_out) < log_loss(
            labels, tried(best).held_out
        ):
            best += step
    return tried(best)


def tuned_svc(features: np.ndarray, labels: np.ndarray, seed: int) -> Callable[..., SVC]:
    some = np.random.default_rng(seed).permutation(len(labels))[:_ROWS_TO_TUNE_AN_SVC]

    def agreement(strength: float) -> float:
        return float(
            np.mean(cross_val_predict(SVC(C=strength), features[some], labels[some], cv=3) == labels[some])
        )

    return functools.partial(SVC, C=max((0.3, 1.0, 3.0), key=agreement), cache_size=500)


class Peers:
    def __init__(self, data: FieldSet, seed: int) -> None:
        self.classes = np.unique(data.votes["label"])
        self.truth, self.test_truth = (
            np.searchsorted(self.classes, each) for each in (data.truth, data.test_truth)
        )
        people, annotator = np.unique(data.votes["annotator"], return_inverse=True)
        row, label = (
            data.truth.index.get_indexer(data.votes["id"]),
            np.searchsorted(self.classes, data.votes["label"]),
        )
        self.votes = Votes(row, annotator, label, len(data.rows), len(people))
        self.majority = self.votes.commonest()
        sheets = [sheet_of_frame(each) for each in (data.rows, data.test_rows)]
        preprocessing = fit_preprocessing(sheets[0], ["id"], Encoding(), [])
        train, test = (preprocessing.apply(sheet, Encoding().conventions).features for sheet in sheets)
        dense = [each.dense / np.sqrt(train.dense.var(0).sum()) for each in (train, test)]
        views = {"dense": dense}
        if train.sparse:
            views["words"] = [each.sparse["words"] for each in (train, test)]
            views["both"] = [sparse.hstack(pair, "csr") for pair in zip(dense, views["words"], strict=True)]
        self.pipelines = {
            name: _logistic(first, second, self.majority, seed) for name, (first, second) in views.items()
        }
        self.best = min(self.pipelines.values(), key=lambda each: log_loss(self.majority, each.held_out))
        self._seed = seed

    def cleanlab_doubt(self) -> np.ndarray:
        from cleanlab.rank import get_label_quality_scores

        return -get_label_quality_scores(self.majority, self.best.held_out)

    def _consensus(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each method's labels, and its doubt of the majority's."""
        if self.votes.num_annotators == 1:
            return {}
        from cleanlab.multiannotator import get_label_quality_multiannotator
        from crowdkit.aggregation import DawidSkene

        lines = pd.DataFrame(
            {"task": self.votes.row, "worker": self.votes.annotator, "label": self.votes.label}
        )
        probs = DawidSkene(100).fit_predict_proba(lines).sort_index().sort_index(axis=1).to_numpy(float)
        wide = lines.pivot_table("label", "task", "worker", "first").astype(float)
        found = get_label_quality_multiannotator(
            wide,
            self.best.held_out,
            return_detailed_quality=False,
            return_annotator_stats=False,
            verbose=False,
        )["label_quality"]
        labels, quality = found["consensus_label"].to_numpy(int), found["consensus_quality_score"].to_numpy()
        return {
            "Dawid-Skene": (probs.argmax(1), -probs[np.arange(len(probs)), self.majority]),
            "CROWDLAB": (labels, np.where(labels == self.majority, 1 - quality, quality)),
        }

    def figures(self) -> dict[str, float]:
        from cleanlab.filter import find_label_issues

        held_out: Any = self.best.held_out
        issues = find_label_issues(self.majority, held_out, n_jobs=1)
        consensus, dense = self._consensus(), self.pipelines["dense"]
        labelled = {"majority": (self.majority, slice(None)), "cleanlab": (self.majority, ~issues)}
        labelled |= {
            name: (labels, slice(None)) for name, (labels, _) in consensus.items() if len(set(labels)) > 1
        }
        svc = dense._replace(build=tuned_svc(dense.features, self.majority, self._seed))
        figures = {
            f"accuracy: {name}, {view}": np.mean(pipeline.predictions(*labels) == self.test_truth)
            for name, labels in labelled.items()
            for view, pipeline in {**self.pipelines, "SVC": svc}.items()
        }
        verdicts = {
            "majority": (self.majority, np.zeros(len(issues))),
            "cleanlab": (np.where(issues, held_out.argmax(1), self.majority), self.cleanlab_doubt()),
            **consensus,
        }
        for name, (labels, doubt) in verdicts.items():
            figures[f"right: {name}"] = np.mean(labels == self.truth)
            figures[f"precision: {name}"] = average_precision_score(self.majority != self.truth, doubt)
        return {name: float(value) for name, value in figures.items()}
