"""A run folder, from Python."""

import csv
import functools
import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ..files import run_files
from ..files.escaping import unescaped
from ..inputs.options import FileOptions
from ..store.format_2 import todays_annotators, todays_metrics
from .export import ExportedRows
from .fine_tune import export_network, fine_tune
from .label_studio import label_studio_tasks
from .predict import Predictor
from .python_arguments import place_of, reading_flags, silent, source_of, table_of
from .review import review, sheets_of
from .train import start_check, upgrade

_TEXT = {
    "id",
    "given_label",
    "suggested_label",
    "true_label",
    "annotator",
    "often_mistakes",
    "for",
    "true_class",
    "tag",
    "action",
    "finding",
    "habit",
    "ratings",
    "given_words",
    "given_type",
    "suggested_words",
    "suggested_type",
}
_BOOLEANS = {"true": True, "false": False}


def _typed(name: str, cells: list[str]) -> Any:
    if name in _TEXT:
        return cells
    if cells and set(cells) <= _BOOLEANS.keys():
        return [_BOOLEANS[cell] for cell in cells]
    return pd.to_numeric([cell or np.nan for cell in cells])


class Run:
    """A finished run. `audit_labels` and `load_run` make one; each attribute is read from its folder.

    Attributes:
        folder: where its files are.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        run_files.read_json(folder / run_files.METRICS)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def _columns(self, name: str) -> dict[str, list[str]]:
        if not (self.folder / name).exists():
            raise InputError(f"{self.folder} holds no {name}")
        text = io.StringIO((self.folder / name).read_bytes().decode("utf-8-sig"))
        frame = pd.read_csv(text, dtype=str, na_filter=False)
        return {unescaped(heading): [*map(unescaped, cells)] for heading, cells in frame.items()}

    def _typed_columns(self, name: str) -> dict[str, Any]:
        return {heading: _typed(heading, cells) for heading, cells in self._columns(name).items()}

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.folder)

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of `predict_proba`'s columns."""
        return list(run_files.read_json(self.folder / run_files.CONFIG)["class_names"])

    @property
    def metrics(self) -> dict[str, Any]:
        """The figures of metrics.json. `findings` holds all that the run has to say in words."""
        return todays_metrics(run_files.read_json(self.folder / run_files.METRICS))

    @property
    def issues(self) -> pd.DataFrame:
        """label_issues.csv: a row an example, tag or span, worst first. Ids and labels are text."""
        return pd.DataFrame(self._typed_columns(run_files.ISSUES))

    @property
    def transition_matrix(self) -> pd.DataFrame:
        """[K, K]: the share of each true class (down) that gets each label (across).

        Until reviews have measured it, it holds only what the model suspects, and its columns' name says so.
        A tag has a line, with the share of its true rows that lack it and of other rows that have it.
        """
        lines = (self.folder / run_files.MATRIX).read_text("utf-8")
        if not lines.startswith("true_class,"):  # a table of rates, whose first column names its lines
            rates = pd.DataFrame(self._typed_columns(run_files.MATRIX))
            return rates.set_index(rates.columns[0])
        values = [row[1:] for row in csv.reader(io.StringIO(lines, newline=""))][1:]
        basis = "measured" if self.metrics.get("wrong_share_interval") else "suspected"
        down = pd.Index(self.classes, name="true_class")
        across = pd.Index(self.classes, name=f"{basis} share labelled")
        return pd.DataFrame(np.array(values, float), down, across)

    @property
    def annotators(self) -> pd.DataFrame | None:
        """annotators.csv, weakest first; None for one annotator. `accuracy` is NaN until it is measured."""
        if not (self.folder / run_files.ANNOTATORS).exists():
            return None
        return pd.DataFrame(todays_annotators(self._typed_columns(run_files.ANNOTATORS)))

    @property
    def queue(self) -> pd.DataFrame:
        """review_queue.csv, as text: fill in `true_label` from the top, and hand it to `review`."""
        return pd.DataFrame(self._columns(run_files.QUEUE), dtype=str)

    @property
    def conflicts(self) -> pd.DataFrame:
        """Rows whose answers disagree, with who gave each and when. To decide, fill it in as `queue`."""
        if not (self.folder / run_files.CONFLICTS).exists():
            return pd.DataFrame(columns=["id", "answers", "true_label"])
        return pd.DataFrame(self._columns(run_files.CONFLICTS), dtype=str)

    def sheets(self, count: int) -> list[pd.DataFrame]:
        """The queue, dealt among several reviewers.

        Args:
            count: how many.

        Returns:
            A sheet for each. They may come back to `review` in any order.
        """
        return [pd.DataFrame(each, dtype=str) for each in sheets_of(self.folder, count)[1]]

    def predict_proba(self, rows: Any, **spelling: Any) -> pd.DataFrame:
        """The probability of each true class.

        Args:
            rows: a data frame or a path, with the columns that the run learnt from; or an array, if it had
                one. Sentences may also be a list of texts, or of lists of words.
            **spelling: how a file is written, such as `encoding="cp1252"`.

        Returns:
            [N, K], with a column a class and a frame's own index. A row whose image cannot be read is NaN.
            For tokens there is a line for each word, indexed by its sentence's place and the word.
        """
        found = self._predictor.predict(source_of(rows), FileOptions(**spelling))
        index = rows.index if isinstance(rows, pd.DataFrame) else None
        if found.line_index is not None:
            index = pd.MultiIndex.from_tuples(found.line_index)
        return pd.DataFrame(found.probabilities, index, self._predictor.task.output_names)

    def predict(self, rows: Any, **spelling: Any) -> np.ndarray:
        """The likeliest true class.

        Args:
            rows: as for `predict_proba`.
            **spelling: as for `predict_proba`.

        Returns:
            [N] class names; None where an image cannot be read. For tags, each row's list of them; for
            tokens, each sentence's list of its words' tags.
        """
        labels = self._predictor.predict(source_of(rows), FileOptions(**spelling)).labels
        return np.fromiter(labels, object, len(labels))

    def review(
        self, answers: Any, *, reviewer: str | None = None, data: str | Path | None = None, **spelling: Any
    ) -> "Run":
        """Takes answers, and updates the model, the verdicts and the queue in place.

        Args:
            answers: a file or a data frame with `id` and `true_label`, or a mapping from id to true label.
                A blank is no answer, and `?` means that the class cannot be told.
            reviewer: who gave them; by default the user's login name.
            data: the training data. Only a run that release 0.1 stored needs it, once.
            **spelling: how a file of answers is written.

        Returns:
            This run.

        Raises:
            InputError: an id or a class is unknown. Nothing has then changed.
        """
        if data is not None:
            upgrade(self.folder, Path(data), silent)
        review(self.folder, source_of(answers), FileOptions(**spelling), reviewer)
        self.__dict__.pop("_predictor", None)
        return self

    def fine_tune(self, anyway: bool = False) -> "Run":
        """Does what `ifnoise fine-tune` does: trains the run's encoder on the labels and the reviews.

        Args:
            anyway: start even if it will take hours on this CPU.

        Returns:
            This run. `metrics` has `fine_tuned` if the network helped.
        """
        fine_tune(self.folder, anyway, silent)
        self.__dict__.pop("_predictor", None)
        return self

    def export_model(self, folder: str | Path) -> dict[str, Any]:
        """Writes the fine-tuned network as a Hugging Face folder.

        Args:
            folder: new or empty.

        Returns:
            The `columns` that it reads, their `input_form`, and with a test set how it scored `alone`.
        """
        return export_network(self.folder, Path(folder))

    def check(
        self, data: Any, *, out: str | Path | None = None, overwrite: bool = False, **flags: Any
    ) -> "Run":
        """Does what `ifnoise check` does: judges newly labelled rows by this run, with no refit.

        Args:
            data: a data frame or a path, with the columns that the run had.
            out: the folder for the verdicts; by default a new one under runs/.
            overwrite: replace the run in `out`.
            **flags: as for `audit_labels`, where a column is named otherwise than in this run.

        Returns:
            The batch's own run, which can be reviewed and exported, and holds no model.
        """
        return Run(
            start_check(self.folder, table_of(data), reading_flags(flags), place_of(out, overwrite), silent)[
                0
            ]
        )

    def export(self, soft: bool = False, changes: str = "evidence") -> pd.DataFrame:
        """The rows, ready to train on, as `ifnoise export` writes them.

        Args:
            soft: add `probability_CLASS` for each class.
            changes: which labels may change: those with "evidence" for it, only those that were "reviewed",
                or "all" that have a suggestion.

        Returns:
            The user's columns, with `corrected_label`, `changed_by`, `weight` and `keep`. Paths of images
            start from the working folder.
        """
        return pd.DataFrame(ExportedRows(self.folder, Path.cwd(), soft, changes).columns())

    def label_studio_tasks(self) -> tuple[list[dict[str, Any]], str]:
        """The flagged rows that wait for an answer. Label Studio's export comes back through `review`.

        Returns:
            The tasks to import, and the project's labelling interface.
        """
        tasks, interface = label_studio_tasks(self.folder)
        return [{"data": each} for each in tasks["data"]], interface
