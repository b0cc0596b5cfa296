"""A person's review of one run: what the page is told, and what it records."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..files.run_files import CONFIG, METRICS, QUEUE, read_json
from ..store.folder import Busy, RunFolder
from ..store.state import load_state
from .answers import (
    CANNOT_TELL,
    DISPUTED,
    JUNK,
    UNANSWERED,
    Answer,
    Answers,
    AskedRound,
    in_force,
)
from .conclusions import Conclusion, conclude
from .examples import ShownRows
from .leases import lease
from .ledger import named_class, reviewer_name
from .log import Entry
from .reviews import Reviews

_SECONDS_BETWEEN_TRIES = 0.5
_LONGEST_NAME = 200


def current_round(folder: Path, reviews: Reviews) -> tuple[Conclusion, AskedRound]:
    """The round that waits, with what was concluded when it was drawn."""
    entries = reviews.entries()
    wanted = read_json(folder / METRICS).get("round")
    places = [
        place for place, entry in enumerate(entries) if "round" in entry and wanted in (None, entry["key"])
    ]
    known = reviews.read(entries[: places[-1] + 1] if places else entries)
    conclusion = conclude(known, read_json(folder / CONFIG)["seed"], str(folder))
    if places:
        return conclusion, known.rounds[-1]
    *orders, entry = conclusion.entries(reviews)
    reviews.add([*orders, entry])
    return conclusion, next(each for each in reviews.read().rounds if each.key == entry["key"])


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and all(type(each) is kind for each in value)


class Session:
    """The log is the only record, so any number of pages and servers agree. `refit` applies it to the run."""

    def __init__(self, folder: Path, reviewer: str | None, refit: Callable[[], dict[str, Any]]) -> None:
        RunFolder(folder)  # refuses a remote one
        self.folder = folder
        self.state = load_state(folder)
        self.reviewer = reviewer_name(reviewer)
        self._refit = refit
        self.reviews = Reviews(folder, self.state)
        self.shown = ShownRows(self.state)
        self._lock = threading.RLock()
        self.name = ""  # of its server, among the leases
        if self.state.task.editor is None:
            raise InputError(
                f"the page cannot edit these labels; fill in {folder / QUEUE}, and give it with --answers"
            )
        self._seen: tuple[int, Answers] | None = None
        self._trained = (folder / CONFIG).read_bytes()
        self._metrics = read_json(folder / METRICS)
        self._current = current_round(folder, self.reviews)

    def answers(self) -> Answers:
        with self._lock:
            size = self.reviews.log.path.stat().st_size
            if self._seen is None or self._seen[0] != size:
                self._seen = size, self.reviews.read()
            return self._seen[1]

    def current(self) -> tuple[Conclusion, AskedRound]:
        """Another page or command may have refitted the run."""
        with self._lock:
            if (self.folder / CONFIG).read_bytes() != self._trained:
                raise InputError(
                    "The run has been trained again. Your answers are kept; start `ifnoise review` again."
                )
            if (metrics := read_json(self.folder / METRICS)).get("round") != self._metrics.get("round"):
                self._current = current_round(self.folder, self.reviews)
            self._metrics = metrics
            return self._current

    def require_row(self, row: Any) -> int:
        if type(row) is not int or not 0 <= row < len(self.state.given):
            raise InputError("there is no such row")
        return row

    def progress(self) -> dict[str, Any]:
        answers = self.answers()
        asked = self._current[1]
        share = (
            None if self.state.compared else answers.survey(self._current[0].audit.survey.guess).wrong_share()
        )
        return {
            "questions": len(asked.drawn.rows),
            "waiting": int(answers.is_open(asked).sum()),
            "reviewed": len(answers.reviewed),
            "wrong": int(answers.status.said_wrong[answers.status.population].sum()),
            "disputed": int(np.sum(answers.true_label == DISPUTED)),
            "interval": share and (share.low, share.high),
            "twice": [answers.slips.agreeing, answers.slips.repeated],
            "notes": answers.notes,
        }

    def overview(self) -> dict[str, Any]:
        state = self.state
        run = {
            "title": state.title,
            "editor": state.task.editor,
            "has_grid": state.task.has_grid,
            "takes_new_classes": "new classes" in state.task.offers,
            "labels": state.task.wording.labels,
            "classes": list(state.task.types),
            "pictures": state.previews.pictures_a_row,
        }
        return run | {"reviewer": self.reviewer, "compares": bool(state.compared), **self.progress()}

    def example(self, row: int) -> dict[str, Any]:
        conclusion, asked = self._current
        is_blind = asked.drawn.is_blind[asked.drawn.rows == row].any() or conclusion.audit.reviewed[row]
        return self.shown.example(row, conclusion, bool(is_blind))

    def next_question(self, page: Any, skipped: Any, even_if_shown: Any = False) -> dict[str, Any]:
        """A row that is asked again goes to someone else first."""
        if not isinstance(page, str) or not _is_list_of(int, skipped):
            raise InputError("a page asks with its name, and the rows that it skipped")
        asked = self.current()[1]
        if passed := [place for place, row in enumerate(asked.drawn.rows.tolist()) if row in skipped]:
            self.reviews.add([self.reviews.ledger.passed_over(asked.key, [place]) for place in passed])
        answers = self.answers()
        waiting = [row for row in asked.drawn.rows[answers.is_open(asked)].tolist() if row not in skipped]
        mine = {each.row for each in answers if each.reviewer == self.reviewer}
        waiting.sort(key=lambda row: row in mine)
        row = lease(self.folder, self.name + page, waiting)
        if row is None and not (even_if_shown and waiting):
            return {"progress": self.progress(), "question": None}
        row = waiting[0] if row is None else row
        return {"progress": self.progress(), "question": self.example(row) | {"round": asked.key}}

    def hold(self, page: Any, rows: Any) -> dict[str, Any]:
        """Renews a page's hold on its row, or with none gives it up. Says if someone else has `taken` it."""
        if not isinstance(page, str) or not _is_list_of(int, rows):
            raise InputError("a page holds rows under its name")
        asked = self._current[1]
        waiting = asked.drawn.rows[self.answers().is_open(asked)]
        held = lease(self.folder, self.name + page, [row for row in rows if row in waiting])
        return self.progress() | {"taken": bool(rows) and held is None}

    def _on_page(self, answer: Answer) -> Any:
        return answer.new_class or self.shown.on_page(answer.label)

    def _described(self, answer: Answer) -> dict[str, Any]:
        return answer._asdict() | self.shown.about(answer.row, 3, 160) | {"label": self._on_page(answer)}

    def own_answers(self) -> list[dict[str, Any]]:
        """Newest first, each with the answers that contradict it."""
        order = {entry["key"]: place for place, entry in enumerate(self.reviews.entries())}
        own = (each for each in self.answers() if each.reviewer in (self.reviewer, ""))
        counting = {row: in_force(answers) for row, answers in self.answers().by_row.items()}
        return [
            self._described(each)
            | {
                "instead": [
                    self._described(other) for other in counting[each.row] if other.label != each.label
                ],
                "counts": each in counting[each.row],
            }
            for each in sorted(own, key=lambda each: -order.get(each.key, 0))
        ]

    def disputes(self) -> list[list[dict[str, Any]]]:
        answers = self.answers()
        rows = np.flatnonzero(answers.true_label == DISPUTED).tolist()
        return [[self._described(each) for each in answers.in_dispute(row)] for row in rows]

    def grid(self) -> dict[str, Any]:
        """Flagged rows that wait, by their labels."""
        conclusion, _ = self.current()
        issues = conclusion.audit.issues
        pairs = dict[tuple[int, int], list[int]]()
        waiting = issues.ranking[(issues.flagged & (self.answers().true_label == UNANSWERED))[issues.ranking]]
        for row in waiting.tolist():
            pairs.setdefault((int(issues.given_label[row]), int(issues.suggested_label[row])), []).append(row)
        ordered = sorted(pairs.items(), key=lambda pair: -len(pair[1]))
        return {
            "confusions": [
                {"given": given, "suggested": suggested, "rows": rows} for (given, suggested), rows in ordered
            ],
        }

    def _label(self, label: Any, row: int) -> tuple[int, str]:
        """With the name of a class that the run lacks."""
        task = self.state.task
        if type(label) is int and label in (CANNOT_TELL, UNANSWERED, JUNK):
            return label, ""
        if isinstance(label, str) and label.strip() and "new classes" in task.offers:
            return named_class(self.reviews.ledger, label[:_LONGEST_NAME])
        if (number := task.from_page(label, row)) < 0:
            raise InputError("there is no such class")
        return number, ""

    def _entry(self, given: Any, answers: Answers) -> Entry | None:
        """An answer replaces only its own reviewer's, and settles only what is in dispute on its row."""
        is_sound = isinstance(given, dict) and isinstance(given.get("key"), str)
        if not is_sound or not all(_is_list_of(str, given.get(name, [])) for name in ("replaces", "settles")):
            raise InputError("an answer has a key, a row and a class")
        label, new_class = self._label(given.get("label"), row := self.require_row(given.get("row")))
        earlier = answers.by_row.get(row, [])
        replaced = [
            each
            for each in earlier
            if each.key in given.get("replaces", ()) and each.reviewer in (self.reviewer, "")
        ]
        more = {
            "asked_in": next((each.key for each in answers.rounds if each.key == given.get("round")), None),
            "settles": [each.key for each in earlier if each.key in given.get("settles", ())],
        }
        for each in replaced:
            more = {name: getattr(each, name) for name in ("asked_in", "by_hand", "settles")}
            if (each.label, each.new_class) == (
                label,
                new_class,
            ):  # saying it again must not reopen a decision
                return None
        ledger = self.reviews.ledger
        return ledger.answer(
            ledger.shown(row),
            label,
            self.reviewer,
            new_class,
            sheet=None,
            key=given["key"][:40],
            replaces=[each.key for each in replaced],
            **more,
        )

    def record(self, given: Any) -> dict[str, Any]:
        """They are on disk when it returns. The page names each, so one that it sends again counts once."""
        if not isinstance(given, list):
            raise InputError("answers come as a list")
        with self._lock:
            self.reviews.add([entry for each in given if (entry := self._entry(each, self.answers()))])
        return self.progress()

    def _refit_in_turn(self) -> dict[str, Any]:
        while True:
            try:
                return self._refit()
            except Busy:
                time.sleep(_SECONDS_BETWEEN_TRIES)

    def refit(self) -> dict[str, Any]:
        """The figures before and after."""
        self.current()
        before = self._metrics
        after = self._refit_in_turn()
        self.current()
        names = ("reviewed", "flagged_unreviewed", "test_accuracy", "test_f1", "test_error")
        return {
            "changes": {name: [before.get(name), after.get(name)] for name in names},
            "findings": after["summary"],
        }
