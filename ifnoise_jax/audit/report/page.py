"""report.html: one file, with nothing to fetch. Its one script filters and pages the list."""

import base64
import hashlib
import importlib.resources
import re
from collections.abc import Iterator, Mapping
from typing import Any

import jinja2
import numpy as np

from ..files.sheets import counted
from ..inputs.previews import THUMBNAIL
from ..tasks.records import Suspect
from .audit import Audit
from .figures import WRONG_SHARE, measured_figures, more_answers
from .findings import column_lines, headline
from .issue_tables import annotator_columns

_ANNOTATORS_TO_SHOW = 15
_ODD_TO_SHOW = 10
_COPIES_TO_SHOW = 4
_CLASSES_TO_NUMBER = 14
_CLASSES_TO_DRAW = 100
_CELLS_TO_SHOW = 8
_CHARACTERS = 400
_WIDTHS = (0.1, 0.05, 0.02)


def asset(name: str) -> str:
    return importlib.resources.files(__package__).joinpath("assets", name).read_text("utf-8")


def rendered(template: str, **values: Any) -> str:
    return jinja2.Template(asset(template), autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        values
    )


def _shown(audit: Audit, suspect: Suspect) -> dict[str, Any]:
    previews = audit.state.previews
    row = suspect.row
    previews.keep_thumbnails([row])
    pictures = (previews.picture(row, index, THUMBNAIL) for index in range(previews.pictures_a_row))
    return suspect._asdict() | {
        "id": previews.ids[row],
        "reviewed": audit.reviewed[row],
        "pictures": [base64.b64encode(each).decode() for each in pictures if each],
        "cells": [] if suspect.around else previews.cells_of(row, _CELLS_TO_SHOW, _CHARACTERS),
    }


def _example(audit: Audit, row: int) -> dict[str, Any]:
    return _shown(audit, audit.state.task.suspect(audit.judged, row))


def _heat_map(audit: Audit) -> dict[str, Any]:
    """The classes with most wrong labels, if there are too many to draw."""
    names = audit.state.class_names
    matrix = audit.issues.transition_matrix
    drawn = np.sort(
        np.argsort((np.diag(matrix) - 1) * audit.posterior.sum(0), kind="stable")[:_CLASSES_TO_DRAW]
    )
    ends = {
        (each["true"], each["given"]): each["interval"] for each in audit.metrics.get("matrix_intervals", ())
    }
    return {
        "names": [names[index] for index in drawn],
        "rows": [
            [(matrix[true, given], ends.get((names[true], names[given]))) for given in drawn]
            for true in drawn
        ],
        "all": len(names),
        "numbered": len(drawn) <= _CLASSES_TO_NUMBER,
    }


def _duplicates(audit: Audit) -> Iterator[dict[str, Any]]:
    oddities = audit.state.oddities
    given = audit.issues.given_label
    for number in range(1, min(oddities.duplicate_group.max(), _ODD_TO_SHOW) + 1):
        rows = np.flatnonzero(oddities.duplicate_group == number)
        each_label_first = dict.fromkeys([*rows[np.unique(given[rows], return_index=True)[1]], *rows])
        yield {
            "size": len(rows),
            "exact": oddities.is_exact[rows].all(),
            "conflict": number <= oddities.num_conflicting,
            "rows": [_example(audit, row) for row in list(each_label_first)[:_COPIES_TO_SHOW]],
        }


def _widths(metrics: Mapping[str, Any]) -> Iterator[tuple[float, int]]:
    """Narrower intervals for the share of wrong labels, each with the answers that it would take."""
    figure = measured_figures(metrics).get(WRONG_SHARE)
    for width in _WIDTHS if figure else ():
        if figure and (more := more_answers(metrics, figure, width)):
            yield width, more


def _with_contents(page: str) -> str:
    """A link to each heading. Users' text is escaped, so it holds none."""
    links: list[str] = []

    def numbered(heading: re.Match[str]) -> str:
        links.append(f'<li><a href="#part{len(links)}">{heading[1]}</a></li>')
        return f'<h2 id="part{len(links) - 1}">{heading[1]}</h2>'

    page = re.sub("<h2>(.*?)</h2>", numbered, page)
    return page.replace('<ul id="contents"></ul>', f'<ul id="contents">{"".join(links)}</ul>', 1)


def report_page(audit: Audit, folder: str) -> str:
    state = audit.state
    issues = audit.issues
    metrics = audit.metrics
    oddities = state.oddities
    people = annotator_columns(audit) if len(state.annotators) > 1 else {}
    top = headline(metrics, folder, state.task.wording)
    script = asset("report.js")
    listing = state.task.listing(audit.judged)
    page = rendered(
        "report.html",
        widths=list(_widths(metrics)),
        title=state.title,
        brief=state.task.in_brief(),
        wording=state.task.wording,
        class_names=listing.names,
        num_flagged=listing.num_flagged,
        num_waiting=listing.num_waiting,
        errors=[_shown(audit, each) for each in listing.flagged],
        doubtful=[_shown(audit, each) for each in listing.doubtful],
        **listing.summaries,
        metrics=metrics,
        counted=counted,
        headline=top,
        notes=[each for each in metrics["findings"] if each not in top.sentences()],
        has_signal=issues.has_signal,
        heat_map=_heat_map(audit) if issues.transition_matrix.ndim == 2 else None,
        num_annotators=len(state.annotators),
        annotators=[dict(zip(people, row, strict=True)) for row in zip(*people.values(), strict=True)][
            :_ANNOTATORS_TO_SHOW
        ],
        duplicates=list(_duplicates(audit)),
        repeats=[
            _example(audit, row) | {"twin": oddities.test_twin[row]}
            for row in np.flatnonzero(oddities.test_twin)[:_ODD_TO_SHOW]
        ],
        outliers=[_example(audit, row) for row in np.flatnonzero(oddities.outlier)[:_ODD_TO_SHOW]],
        columns=column_lines(metrics["columns"]),
        style=asset("report.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return _with_contents(page)
