"""What a task is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...rows.features import Features
from ...rows.labels import Votes
from ..files.sheets import OwnVotes, Sheet
from ..inputs.options import DataOptions
from ..inputs.previews import Previews

if TYPE_CHECKING:
    from ..estimation.survey import Survey
    from ..inference.beliefs import Beliefs
    from ..inference.label_issues import LabelIssues
    from .interface import Task

Columns = dict[str, list[Any]]


class Wording(NamedTuple):
    """How messages and pages speak of a task."""

    finding: str = "row"  # what the report lists
    labels: str = "rows"  # as in "5% of all rows are wrong"
    wrong: str = "the rows as first labelled have a wrong label"
    how_to_type: str = "Type the row's label as given_label has it"
    type_heading: str = "Class"
    matrix_units: str = "labels"
    matrix_key: str = ""
    partly_wrong: str = ""  # why a row may be flagged and have no finding
    rates: str = "class_shares"  # in metrics.json
    assumed: str = (
        "Each class's commonest label is its own. If most of two classes' labels were swapped, "
        "the right ones would be flagged; only reviews can show that."
    )
    rate: str = "share of {!r}"
    rate_form: str = "{:.1%}"
    majority: str = "A row's given label is its commonest."


class Learning(NamedTuple):
    """How `auto` suits its recipe to a task."""

    family: str = "categorical"  # of the label model; or "Gaussian", for numbers
    learners: Sequence[str] | None = ("linear", "kernel", "words", "characters")  # None for all
    linear: str = "rescaled"  # which kind of linear learner
    rows_to_tune: int | None = None  # on which a penalty is chosen, if not on all
    shrinks_weights: bool = True  # of the blend, towards equal ones
    refits_on_soft_targets: bool = False  # after reviews; else on the posterior as a likelihood


class HubHead(NamedTuple):
    """A network's outputs, as `transformers` wants them: its logits @ mixing + offset."""

    names: list[str]
    mixing: np.ndarray
    problem_type: str
    offset: float = 0.0


class VoteSource(NamedTuple):
    """Where a file's labels are."""

    sheet: Sheet  # holds the votes
    rows: Sheet  # a line for each row
    columns: Sequence[str]
    annotator: str | None
    reading: DataOptions
    on_rows: Callable[[OwnVotes], OwnVotes]  # from the lines of `sheet` to those of `rows`
    where: str  # for messages
    known: Sequence[str]  # types that keep their numbers
    notes: list[str]
    spelling: Mapping[str, Any] = {}  # that a run has settled
    is_of_the_data: bool = False  # true labels for the task's own rows, and not for a test set

    @classmethod
    def to_score(
        cls,
        sheet: Sheet,
        rows: Sheet,
        columns: Sequence[str],
        reading: DataOptions,
        row_of_line: np.ndarray,
        known: Sequence[str],
    ) -> VoteSource:
        def on_rows(found: OwnVotes) -> OwnVotes:
            return found._replace(row=row_of_line[found.row].tolist())

        return cls(sheet, rows, columns, None, reading, on_rows, str(sheet.path), known, [])


class Voting(NamedTuple):
    task: Task
    votes: Votes  # on the units
    annotators: list[str]
    verified_lines: Sequence[int] = ()  # as a labelling tool marked them
    unjudged: Sequence[int] = ()  # rows whose labels could not be read


class UnitLabels(NamedTuple):
    task: Task
    labels: np.ndarray  # [U]; -1 throughout a row that nobody labelled

    @property
    def is_labelled(self) -> np.ndarray:
        return self.labels[self.task.starts[:-1]] >= 0


class Judgement(NamedTuple):
    issues: LabelIssues  # of the rows, with labels by their numbers in the codebook
    posterior: np.ndarray  # [U, K], that they are read from
    entropy: np.ndarray  # [N], from 0 to 1


class Judged(NamedTuple):
    """A run's verdicts, as its tables and its report need them."""

    ids: Sequence[str]
    votes: Votes  # on the units of the rows that could be read
    given: np.ndarray  # [U]
    posterior: np.ndarray  # [U, K]
    issues: LabelIssues
    reviewed: np.ndarray  # [N]
    survey: Survey
    beliefs: Beliefs  # before any review


class Suspect(NamedTuple):
    """One finding, in the report."""

    row: int
    given: str
    suggested: str
    filters: tuple[int, int]  # the places of those two among `Listing.names`
    probability: float
    kind: str = ""  # of error
    around: tuple[str, str, str] | None = (
        None  # the text before, of and after it, in place of the row's cells
    )


class Listing(NamedTuple):
    """The report's lists. `flagged` has the worst first, and the reviewed last."""

    names: Sequence[str]
    num_flagged: int
    num_waiting: int
    flagged: list[Suspect]
    doubtful: list[Suspect]
    summaries: dict[str, Any]  # the page's `confusions`, `kinds` and `tag_rates`, where the task has them


class ExportSource(NamedTuple):
    rows: Sheet  # the user's, a line for each
    as_conll: bool


class Edits(NamedTuple):
    """What an export does to the user's rows."""

    added: Columns
    cells: list[Any] | None = None  # each row's label as the file spells it, for where labels are replaced
    replaces_labels: bool = False  # in a plain table too, and not only in a labelling tool's
    keeps_columns: bool = True
    swapped: Mapping[str, list[Any]] = {}  # own columns, with `Edit.KEEP` where a row stays
    is_unusable: Any = False  # [N]


class NewRows(NamedTuple):
    features: Features
    readable: np.ndarray
    ids: list[str]
    notes: list[str]
    previews: Callable[[], Previews] | None = None


class Predicted(NamedTuple):
    columns: Columns
    probability_columns: Columns
    notes: list[str]
    labels: list[Any]  # for Python, a value for each row; None where its image cannot be read
    probabilities: np.ndarray  # [lines, outputs]
    line_index: list[tuple[Any, ...]] | None = None  # of those lines, where they are not the rows


_FLAGGED_TO_LIST = 1000
_DOUBTFUL_TO_LIST = 25
DOUBTFUL = 0.1  # the probability of error from which a finding is worth a look


def listing_of(
    names: Sequence[str], doubt: np.ndarray, is_reviewed: np.ndarray, suspect: Callable[[int], Suspect]
) -> Listing:
    """From findings in order, worst first. `suspect` describes one by its place."""
    order = np.argsort(is_reviewed, kind="stable")
    flagged = order[doubt[order] > 0.5]
    doubtful = np.flatnonzero((doubt <= 0.5) & (doubt >= DOUBTFUL) & ~is_reviewed)
    return Listing(
        names,
        len(flagged),
        int(np.sum(~is_reviewed[flagged])),
        [*map(suspect, flagged[:_FLAGGED_TO_LIST])],
        [*map(suspect, doubtful[:_DOUBTFUL_TO_LIST])],
        {},
    )


def rounded_doubts(doubts: np.ndarray) -> list[float]:
    """For a table. Significant digits keep the order of the smallest."""
    return [float(f"{each:.6g}") for each in doubts]
