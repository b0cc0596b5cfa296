"""A run on a user's own data: a model, the noise matrix, the ranked labels and the report."""

import dataclasses
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from ..auto.policy import Labelled, Learnt
from ..datasets.planted import NoisyLabels
from ..errors import InputError
from ..labels import BLANK, Votes
from ..noise.verdicts import Beliefs, LabelIssues, judge
from ..report.findings import belief_findings, column_lines, reading_findings
from ..report.issue_tables import checked_sheet_name, write_checked_sheet, write_label_issues
from ..report.page import write_report
from ..runtime.arrays import as_key, digest
from ..runtime.features import Features
from ..tables.class_names import Classes
from .folder import FORMAT_VERSION, RunFolder, write_history, write_json, write_matrix
from .named import load_requested, prepare_trial, truth_metrics
from .picture import draw_run
from .reading import OwnData, Reading, read_own, row_numbers
from .request import ORACLE, Request
from .scoring import read_test

PREPROCESSING, PREPROCESSING_ARRAYS = "preprocessing.json", "preprocessing.safetensors"

TestSet = tuple[np.ndarray, np.ndarray]


def _on_all_rows(beliefs: Beliefs, readable: np.ndarray) -> Beliefs:
    """A row without its image is neither doubted nor given another label."""
    posterior, trusted = np.zeros((len(readable), len(beliefs.matrix)), np.float32), ~readable
    posterior[readable], trusted[readable] = beliefs.posterior, beliefs.trusted
    return beliefs._replace(posterior=posterior, trusted=trusted)


def _scores(data: OwnData, issues: LabelIssues) -> dict[str, float]:
    """Against --truth."""
    from sklearn.metrics import average_precision_score

    known = (
        np.zeros(len(data.ids), bool)
        if data.truth is None
        else (data.truth != BLANK) & (issues.given_label != BLANK)
    )
    if data.truth is None or not known.any():
        return {}
    truth, given = data.truth[known], issues.given_label[known]
    counts = np.zeros_like(issues.transition_matrix)
    for column in data.votes.T:
        both = (data.truth >= 0) & (column != BLANK)
        np.add.at(counts, (data.truth[both], column[both]), 1)
    totals = counts.sum(1, keepdims=True)
    matrix = np.where(totals > 0, counts / np.maximum(totals, 1), np.eye(len(counts)))
    scores = truth_metrics(issues.transition_matrix, NoisyLabels(given, truth, matrix))
    if (given != truth).any():
        scores["average_precision"] = float(
            average_precision_score(given != truth, issues.error_probability[known])
        )
    return scores


def _write_preprocessing(out: Path, data: OwnData) -> None:
    table, arrays = data.preprocessing.stored() if data.preprocessing else (None, {})
    description = {
        "class_names": data.classes.names,
        "id": data.id_column,
        "array": data.features_name,
        "table": table,
    }
    write_json(out / PREPROCESSING, {"format_version": FORMAT_VERSION, **description})
    (out / PREPROCESSING_ARRAYS).write_bytes(save(arrays))


def _write_outputs(
    out: Path, title: str, data: OwnData, learnt: Learnt, issues: LabelIssues, metrics: dict[str, Any]
) -> None:
    names = data.classes.names
    learnt.model.save(out)
    _write_preprocessing(out, data)
    write_matrix(out / "transition_matrix.csv", issues.transition_matrix, names)
    write_label_issues(out / "label_issues.csv", issues, data.ids, names)
    write_report(out / "report.html", title, data, learnt.beliefs, issues, metrics)
    if data.sheet and not data.sheet.path.is_dir():
        write_checked_sheet(out, data.sheet, issues, names)
    if learnt.network:
        shown = dataclasses.replace(learnt.network, transition_matrix=issues.transition_matrix)
        write_history(out / "history.csv", shown.history)
        draw_run(out / "training.png", title, shown, names, None)


def _audit(
    request: Request,
    data: OwnData,
    test: TestSet | None,
    folder: RunFolder,
    flags: dict[str, Any],
    began: float,
) -> dict[str, Any]:
    names, usable = data.classes.names, data.readable
    request.plan.require_affordable(data.inputs.shape, len(names))
    config = {
        "data": request.data,
        "seed": request.seed,
        "method": request.method,
        "model": request.model,
        "settings": dict(request.settings),
        **flags,
        "class_names": names,
        "data_digest": digest(data.inputs, data.votes, data.verified),
    }
    if finished := folder.finished_metrics(config):
        return finished
    settings = request.values_of_files(names, len(usable))
    if "confidence" in settings:
        settings["confidence"] = settings["confidence"][usable]
    folder.begin(config)
    inputs = data.inputs if usable.all() else data.inputs[usable]
    learnt = request.plan.with_values(settings).learn(
        request.seed,
        Labelled(Features(inputs), Votes.from_columns(data.votes[usable]), len(names), data.verified[usable]),
        folder.checkpoints,
    )
    learnt = learnt._replace(beliefs=_on_all_rows(learnt.beliefs, usable))
    issues = judge(learnt.beliefs, Votes.from_columns(data.votes))
    issues = dataclasses.replace(
        issues, suggested_label=np.where(usable, issues.suggested_label, issues.given_label)
    )
    labelled = usable & (issues.given_label != BLANK)
    metrics = {
        **({"test_accuracy": float(np.mean(learnt.model.predict(test[0]) == test[1]))} if test else {}),
        "estimated_wrong_share": float(issues.error_probability[labelled].mean())
        if issues.has_signal
        else None,
        "flagged": int(issues.flagged.sum()),
        "rows": len(usable),
        "blank_labels": int(np.sum(issues.given_label == BLANK)),
        **_scores(data, issues),
        "choice": learnt.choice,
        **learnt.metrics,
        "findings": [*reading_findings(data), *belief_findings(learnt.beliefs, names)],
        "columns": data.columns,
        "seconds": round(time.perf_counter() - began, 1),
    }
    with folder.results(
        {**config, **({"all_settings": learnt.network.settings} if learnt.network else {})}, metrics
    ) as out:
        _write_outputs(out, Path(request.data).resolve().name, data, learnt, issues, metrics)
    return metrics


def run_own(request: Request, reading: Reading, folder: RunFolder) -> dict[str, Any]:
    as_key(request.seed)
    path = Path(request.data)
    if request.settings.get("confidence") == ORACLE:
        raise InputError("an oracle needs planted noise, so it is for the named data sets alone")
    if (folder.path / checked_sheet_name(path)).exists() and not folder.replaces:
        raise InputError(
            f"{folder.path / checked_sheet_name(path)} exists; choose another --out, or add --overwrite"
        )
    began = time.perf_counter()  # encoding images can be most of a run
    data = read_own(path, reading)
    print(
        f"Read {len(data.ids):,} rows in {len(data.classes.names)} classes:", *column_lines(data), sep="\n  "
    )
    sys.stdout.flush()
    flags = {name: str(value) if isinstance(value, Path) else value for name, value in vars(reading).items()}
    return _audit(request, data, read_test(path, reading, data), folder, flags, began)


def run_named_auto(request: Request, folder: RunFolder) -> dict[str, Any]:
    """A named set's raw values, treated as a user's own arrays."""
    began, trial = time.perf_counter(), prepare_trial(request, load_requested(request))
    dataset, count = trial.dataset, len(trial.noisy.labels)
    request.plan.require_affordable(dataset.train_inputs.shape, dataset.num_classes)
    data = OwnData(
        dataset.train_inputs[:],
        np.ones(count, bool),
        trial.noisy.labels[:, None],
        Classes(dataset.class_names),
        row_numbers(count),
        np.zeros(count, bool),
        trial.noisy.true_labels if dataset.clean else None,
        {"images": "raw pixel values"},
    )
    return _audit(
        request, data, (dataset.test_inputs[:], dataset.test_labels), folder, {"noise": request.noise}, began
    )
