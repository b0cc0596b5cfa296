"""`NoiseRobustClassifier` with its defaults, beside tuned logistic regression and tuned cleanlab."""

import argparse
import functools
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors

from ifnoise_jax import NoiseRobustClassifier
from ifnoise_jax.runtime.process import tune_process

from .field_peers import tuned_svc
from .machine import hardware
from .peer_tasks import TASKS, Split
from .store import RESULTS, WORK, load_figures, save_figures

_MANY_ROWS = 20_000


def _logistic(strength: float) -> LogisticRegression:
    return LogisticRegression(C=strength, max_iter=300, tol=3e-4)


def _out_of_fold(features: np.ndarray, labels: np.ndarray, strength: float, seed: int) -> np.ndarray:
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    return cross_val_predict(_logistic(strength), features, labels, cv=folds, method="predict_proba")


def _tune(features: np.ndarray, labels: np.ndarray, seed: int) -> tuple[float, float, np.ndarray]:
    """The least out-of-fold log-loss, walking in factors of 4; its C; and its predictions."""

    @functools.cache
    def tried(power: int) -> tuple[float, float, np.ndarray]:
        strength = 64 * 4.0**power / len(labels)
        probs = _out_of_fold(features, labels, strength, seed)
        return log_loss(labels, probs), strength, probs

    best = 0
    for step in (-1, 1):
        while abs(best) < 8 and tried(best + step)[0] < tried(best)[0]:
            best += step
    return tried(best)


def _scalers(features: np.ndarray) -> list[Callable[[np.ndarray], np.ndarray]]:
    mean, spread = features.mean(0), features.std(0)
    divisors = [np.where(spread > 0, spread, 1), np.sqrt(np.mean(spread**2))]
    alike = np.allclose(divisors[0], divisors[1], rtol=0.25)
    return [functools.partial(lambda by, rows: (rows - mean) / by, by) for by in divisors[: 2 - alike]]


def _precision(split: Split, doubt: np.ndarray) -> float | None:
    wrong = split.labels != split.truth
    return float(average_precision_score(wrong, doubt)) if wrong.any() else None


def run_peers(split: Split, seed: int) -> dict[str, float | None]:
    """They choose their scaling and C as auto does: by out-of-fold likelihood of the noisy labels."""
    from cleanlab import filter as cleanlab_filter
    from cleanlab import rank
    from cleanlab.classification import CleanLearning

    tuned = [(_tune(scale(split.features), split.labels, seed), scale) for scale in _scalers(split.features)]
    (_, strength, probs), scale = min(tuned, key=lambda each: each[0][0])
    features, labels, test = scale(split.features), split.labels.astype(int), scale(split.test_features)
    issues = cleanlab_filter.find_label_issues(labels, probs, n_jobs=1)
    cleaned_strength = _tune(features[~issues], labels[~issues], seed)[1]
    models = {
        "logistic": _logistic(strength).fit(features, labels),
        "cleanlab": CleanLearning(_logistic(strength), seed=seed).fit(
            features, labels, pred_probs=probs, label_issues=issues
        ),
        "cleanlab_retuned": CleanLearning(_logistic(cleaned_strength), seed=seed).fit(
            features, labels, pred_probs=probs, label_issues=issues
        ),
    }
    doubts = {
        name: -rank.get_label_quality_scores(labels, probs, method=name)
        for name in ("self_confidence", "normalized_margin")
    }
    if len(labels) <= _MANY_ROWS:
        neighbours = NearestNeighbors(n_neighbors=10).fit(features).kneighbors(return_distance=False)
        doubts["neighbours"] = (labels[neighbours] != labels[:, None]).mean(1)
    return {
        **{
            f"accuracy_{name}": float(np.mean(model.predict(test) == split.test_labels))
            for name, model in models.items()
        },
        **{f"precision_{name}": _precision(split, doubt) for name, doubt in doubts.items()},
    }


def run_nonlinear_peers(split: Split, seed: int) -> dict[str, float | None]:
    """cleanlab around a tuned SVC, and around boosted trees. Past 20,000 rows neither is run."""
    from cleanlab import rank
    from cleanlab.filter import find_label_issues

    labels, figures = split.labels.astype(int), dict[str, float | None]()
    if len(labels) > _MANY_ROWS:
        return figures
    scale = min(_scalers(split.features), key=lambda scale: _tune(scale(split.features), labels, seed)[0])
    features, test = scale(split.features), scale(split.test_features)
    svc = tuned_svc(features, labels, seed)()
    trees = HistGradientBoostingClassifier(max_depth=4, max_iter=60, max_features=0.3, random_state=seed)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    for name, model in (("svc", svc), ("trees", trees)):
        scorer = CalibratedClassifierCV(model, cv=2, ensemble=True) if name == "svc" else model
        probs = cross_val_predict(scorer, features, labels, cv=folds, method="predict_proba")
        kept = ~find_label_issues(labels, probs, n_jobs=1)
        figures[f"accuracy_cleanlab_{name}"] = float(
            model.fit(features[kept], labels[kept]).score(test, split.test_labels)
        )
        figures[f"precision_{name}"] = _precision(split, -rank.get_label_quality_scores(labels, probs))
    return figures


def run_ours(split: Split, seed: int) -> dict[str, float | None]:
    began = time.perf_counter()
    fitted = NoiseRobustClassifier(seed).fit(split.features, split.labels)
    return {
        "seconds": time.perf_counter() - began,
        "accuracy": float(fitted.score(split.test_features, split.test_labels)),
        "precision": _precision(split, fitted.label_error_probability_),
        "expected_wrong": float(fitted.label_error_probability_.sum()),
        "flagged": float(np.sum(fitted.label_error_probability_ > 0.5)),
        "wrong": float(np.sum(split.labels != split.truth)),
        "rows": len(split.labels),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.peers", description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path(), help="docs/results.md lists the files")
    parser.add_argument("--tasks", nargs="+", default=[""], help="those whose names hold any of these")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument(
        "--rerun", action="store_true", help="measure ours again; the peers' figures are kept"
    )
    parser.add_argument("--development", action="store_true", help="score on training rows, with other seeds")
    arguments = parser.parse_args()
    tune_process()
    warnings.simplefilter("ignore")
    folder = WORK if arguments.development else RESULTS
    for task in (task for task in TASKS if any(part in task for part in arguments.tasks)):
        for seed in (seed + 100 * arguments.development for seed in arguments.seeds):
            for side, run in (("peers", run_peers), ("nonlinear", run_nonlinear_peers), ("ours", run_ours)):
                key = f"{task}/{seed}/{side}"
                figures = load_figures("peers", folder).get(key)
                if figures is None or (arguments.rerun and side == "ours"):
                    splits = TASKS[task](seed, arguments.data_dir)
                    runs = [
                        run(split.for_development(seed) if arguments.development else split, seed)
                        for split in splits
                    ]
                    known = {
                        name: [each[name] or 0 for each in runs]
                        for name in runs[0]
                        if runs[0][name] is not None
                    }
                    figures = {name: round(float(np.mean(values)), 4) for name, values in known.items()}
                    save_figures(
                        "peers",
                        {**load_figures("peers", folder), key: {**figures, "hardware": hardware()}},
                        folder,
                    )
                print(
                    key,
                    *(f"{name} {value}" for name, value in figures.items() if name != "hardware"),
                    flush=True,
                )


if __name__ == "__main__":
    main()
