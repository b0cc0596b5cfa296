"""`find_label_issues`: the noise model alone, on predictions that were made elsewhere."""

from typing import Any

from ..inference.label_issues import LabelIssues
from ..tasks.catalogue import task_named


def find_label_issues(
    probabilities: Any,
    labels: Any,
    *,
    logits: bool = False,
    random_state: int = 0,
    task: str = "classes",
    classes: Any = None,
) -> LabelIssues:
    """The wrong labels and the noise matrix, from predictions that you already have.

    It reads the predictions once, and keeps some 300 bytes a row.

    Args:
        probabilities: [N, K], each row from a model that was not trained on it, in any precision. It may be
            an array, a memory map, a data frame, or an iterable of blocks of rows. A sharded `jax.Array`
            is reduced on its own devices.
        labels: [N], or [N, annotators] with gaps or -1 where an annotator gave none. They are class indices
            or names. Names follow the columns of a frame of probabilities, or else sorted order, as in
            scikit-learn.
        logits: whether `probabilities` holds logits.
        random_state: the seed of the rows on which a large input is fitted.
        task: "classes", "tags" or "tokens". For tags, `probabilities` is [N, tags], and `labels` is a list
            of each row's tags, or an array [N, tags] or [N, tags, annotators] of 0, 1 and -1 for no answer.
            For tokens, each sentence has an array [words, K] and a list of its words' labels.
        classes: the name of each column of `probabilities`. Tokens need them, such as "O" and "B-PER".

    Returns:
        A verdict on each row, in order.
    """
    return task_named(task).find_issues(probabilities, labels, classes, logits, random_state)
