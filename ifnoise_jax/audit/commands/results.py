"""The one way in which a run's results are made and written, after training and after a review."""

import contextlib
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...models.stored import Model
from ...models.terms import THRESHOLDS
from ...rows.features import TestSet
from ..auto.plans import Plan
from ..files.added_columns import added_names
from ..files.formats.catalogue import format_of
from ..files.formats.delimited import write_delimited
from ..files.run_files import ANNOTATORS, CONFLICTS, ISSUES, MATRIX, QUEUE, REPORT
from ..files.sheets import Sheet, cell_text
from ..report.audit import Audit
from ..report.comparison_page import comparison_page
from ..report.findings import review_command
from ..report.issue_tables import annotator_columns, issue_columns, verdict_columns
from ..report.page import report_page
from ..review.answer_sheets import conflict_sheet, queue_sheet
from ..review.conclusions import Conclusion, conclude
from ..review.reviews import Reviews
from ..store.folder import RunFolder
from ..store.state import State, save_posterior


class Finished(NamedTuple):
    """A run, up to its reviews."""

    plan: Plan | None  # None for a run that keeps no model
    seed: int
    unreviewed_model: Model | None  # None if it must be trained again even so
    open_table: Callable[[], Sheet | None]  # of which the checked copy is made
    began: float


def _write_checked(path: Path, sheet: Sheet, checked: dict[str, Any], audit: Audit) -> None:
    names = added_names(sheet.cells, checked["in_use"])
    lines = checked["row_of_line"].tolist()
    if len(lines) != len(sheet):
        raise InputError("its rows have changed")
    added = {names[name]: [column[row] for row in lines] for name, column in verdict_columns(audit).items()}
    if checked["is_frame"] and sheet.path.name != path.name:
        write_delimited(path, {name: [*map(cell_text, cells)] for name, cells in sheet.cells.items()} | added)
    elif annotate := format_of(sheet.path, audit.state.task.reads_conll).annotate:
        annotate(path, sheet, added)


def _write_verdicts(out: Path, audit: Audit, open_table: Callable[[], Any]) -> None:
    state = audit.state
    if state.checked:
        path = out / state.checked["name"]
        try:
            _write_checked(path, open_table(), state.checked, audit)
        except Exception as error:  # whatever the cause, it must not cost the run's other results
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            audit.metrics["findings"].insert(
                0, f"Could not write {path.name} ({error}). {ISSUES} has the same verdicts."
            )
    state.task.write_matrix(out / MATRIX, audit.judged)
    write_delimited(out / ISSUES, issue_columns(audit))
    if len(state.annotators) > 1:
        write_delimited(out / ANNOTATORS, annotator_columns(audit))


def _model(run: Finished, conclusion: Conclusion) -> Model | None:
    answers = conclusion.answers
    beliefs = conclusion.beliefs
    state = conclusion.answers.state
    if run.plan is None or (run.unreviewed_model and not len(answers.reviewed)):
        return run.unreviewed_model
    row = state.task.row_of_example
    usable = state.readable[row]
    known = (answers.is_reviewed & ~answers.has_no_class)[row] | beliefs.trusted.reshape(len(row), -1).all(1)
    posterior = np.where(
        answers.has_no_class[state.task.row_of_unit, None],
        np.float32(1 / state.task.num_classes),
        beliefs.posterior,
    )
    posterior = posterior[state.data.units_of(np.flatnonzero(usable))]
    return run.plan.relearn(
        run.seed, state.task, state.data.take(usable), posterior, known[usable], state.tuning
    )


def _test_scores(state: State, test: TestSet, model: Model) -> dict[str, Any]:
    logits = model.logits(test.features)
    tuned = state.fine_tuned
    if tuned is None:
        return state.task.test_scores(logits, model.variables["params"].get(THRESHOLDS), test.labels)
    if tuned.test_logits is None:
        return {}
    blended = tuned.weights[0] * tuned.test_logits + tuned.weights[1] * logits
    return state.task.test_scores(blended, tuned.thresholds, test.labels)


def write_report(out: Path, audit: Audit, folder: RunFolder) -> None:
    name = folder.name_to_paste
    page = comparison_page(audit, review_command(name)) if audit.state.compared else report_page(audit, name)
    (out / REPORT).write_text(page, "utf-8", "replace")


@contextlib.contextmanager
def publishing(
    folder: RunFolder,
    reviews: Reviews,
    run: Finished,
    config: dict[str, Any] | None,
    outdated: Sequence[str] = (),
) -> Iterator[tuple[Path, Audit]]:
    """Applies the reviews and writes the results. A new run, which has a `config`, then adds its files."""
    conclusion = conclude(reviews.read(), run.seed, folder.name_to_paste)
    answers, _, audit, drawn, _ = conclusion
    model = _model(run, conclusion)
    state = audit.state
    metrics = audit.metrics
    if state.test is not None and model and model.input_shape[0]:
        metrics |= _test_scores(state, state.test, model)
    *orders, asked = conclusion.entries(reviews)
    metrics["round"] = asked["key"]
    with folder.results(config, metrics, outdated=[CONFLICTS, *outdated]) as out:
        if model:
            model.save(out)
        if not state.compared:
            _write_verdicts(out, audit, run.open_table)
            save_posterior(out, conclusion.beliefs)
        write_delimited(out / QUEUE, queue_sheet(state, asked, drawn.rows, conclusion.suggested_in(drawn)))
        if metrics["disputed"]:
            write_delimited(out / CONFLICTS, conflict_sheet(answers))
        write_report(out, audit, folder)
        yield out, audit
        reviews.add([*orders, asked])
        metrics["seconds"] = round(time.perf_counter() - run.began, 1)
