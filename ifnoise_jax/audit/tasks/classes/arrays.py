"""`find_label_issues` for classes. It streams, and keeps a shortlist of each row."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from ....core.counting import add_confusions
from ....errors import InputError
from ....label_models.discriminant import discriminant_opinion
from ....label_models.em import fit_noise_model
from ....label_models.shortlists import block_of
from ....label_models.votes import label_model_for
from ....rows.labels import BLANK, Votes, check_labels
from ....training.sharding import to_host
from ...inference.label_issues import LabelIssues, doubts, issues_of
from .streaming import blocks_of, read_shortlist


def _as_indices(labels: Any, headings: Any, num_classes: int) -> tuple[Any, np.ndarray | None]:
    """Masked where there is a gap, and the classes' names if the labels are names."""
    labels = to_host(labels) if isinstance(labels, jax.Array) else labels
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "biu" or np.ma.isMaskedArray(labels):
        return labels, None
    import pandas as pd

    cells = np.asarray(labels, None if isinstance(labels, np.ndarray) else object)
    gaps = pd.isna(cells)
    if cells.dtype.kind in "OU":
        gaps[~gaps] = cells[~gaps] == ""
    filled = pd.Series(cells[~gaps]).infer_objects()
    classes = None
    if not pd.api.types.is_numeric_dtype(filled):
        classes = np.asarray(headings if filled.isin(headings).all() else sorted(set(filled), key=str))
        if len(classes) != num_classes:
            raise InputError(
                f"the labels name {len(classes)} classes but there are {num_classes} columns of "
                "probabilities; give those as a data frame with the classes as its columns"
            )
        filled = pd.Series(pd.Index(classes).get_indexer(filled))
    indices = np.zeros(cells.shape)
    indices[~gaps] = filled
    if not gaps.any():
        return indices, classes
    return np.ma.masked_array(indices, gaps | ((indices == BLANK) & (cells.ndim == 2))), classes


def _judged(
    blocks: Iterator[Any], votes: Votes, num_classes: int, are_logits: bool, seed: int
) -> LabelIssues:
    labels = label_model_for(votes, num_classes)
    block = block_of(read_shortlist(blocks, labels.labels, num_classes, are_logits), labels)
    block = block._replace(evidence=[labels, discriminant_opinion(block, seed)])
    model = fit_noise_model(block, seed)
    given = votes.commonest()
    verdicts = []
    counts = np.zeros((num_classes + 1, num_classes))
    done = 0
    for chunk in block.chunks():
        posterior = model.posterior(chunk)
        own = given[done : done + chunk.num_rows]
        verdicts.append(doubts(chunk.classes, posterior, own, num_classes))
        done += chunk.num_rows
        counts = add_confusions(counts, chunk.classes, own.clip(0), posterior * (own != BLANK))
    doubt, likeliest = map(np.concatenate, zip(*verdicts, strict=True))
    return issues_of(counts[:-1], given, likeliest, doubt, model.has_signal)


def issues_in_classes(
    probabilities: Any, labels: Any, classes: Any, are_logits: bool, seed: int
) -> LabelIssues:
    blocks, num_classes = blocks_of(probabilities)
    headings = list(getattr(probabilities, "columns", []) if classes is None else classes)
    indices, names = _as_indices(labels, headings, num_classes)
    columns, _ = check_labels(indices, len(np.atleast_1d(indices)), num_classes)
    issues = _judged(blocks, Votes.from_columns(columns), num_classes, are_logits, seed)
    return dataclasses.replace(issues, classes=names)
