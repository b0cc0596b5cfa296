"""Reading a run folder of format 2, whose figures claimed more than they knew. Its log is in review/."""

from typing import Any

import numpy as np

from ..data.contents import row_digests
from ..inputs.previews import Previews
from ..inputs.row_contents import contents_of

_OLD_CAVEAT = "The estimate is only what the labels themselves suggest."


def todays_record(name: str, fields: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if name == "Beliefs":  # the matrix is now read from the posterior
        fields = {key: value for key, value in fields.items() if key not in ("matrix", "concentration")}
    if name == "Oddities":
        fields = {**fields, "is_exact": None}
    return "Tuning" if name == "Memory" else name, fields


def todays_state(fields: dict[str, Any], previews: Previews) -> dict[str, Any]:
    fields, data = {name: each for name, each in fields.items() if name != "ids_are_numbers"}, fields["data"]
    shown = [*previews.cells, *previews.pictures]
    copy = np.unique(row_digests(data.features.dense), return_inverse=True)[1]
    is_exact = (np.bincount(copy)[copy] > 1) & (fields["oddities"].duplicate_group > 0)
    return {
        "tuning": fields.pop("memory"),
        **fields,
        "oddities": fields["oddities"]._replace(is_exact=is_exact),
        "contents": contents_of(
            previews.cells, previews.pictures, shown, data.features.dense, previews.ids, data.votes
        ),
    }


def todays_metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    """What formats 1 and 2 called an estimate was a suspicion, unless reviews had measured it."""
    if metrics["format_version"] > 2 or "estimated_wrong_share" not in metrics:
        return metrics
    share = metrics["estimated_wrong_share"]
    interval = metrics.get("wrong_share_interval")
    return metrics | {
        "suspected_share": None if interval else share,
        "estimated_wrong_share": share if interval else None,
        "wrong_share_interval": interval,
        "findings": [each for each in metrics.get("findings", ()) if not each.startswith(_OLD_CAVEAT)],
    }


def todays_annotators(columns: dict[str, Any]) -> dict[str, Any]:
    """Their accuracy and its interval were the model's alone."""
    if "suspected_accuracy" in columns:
        return columns
    unmeasured = dict.fromkeys(("accuracy", "accuracy_low", "accuracy_high"), np.nan)
    return columns | {"suspected_accuracy": columns["accuracy"], **unmeasured}
