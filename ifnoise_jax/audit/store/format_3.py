"""Reading the state of format 3, which had a `layout` for tags and tokens and none for classes.

It kept no record of the evidence that a change needs, so that is weighed from what it did keep.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ..inference.support import with_support
from ..tasks.classes.task import ClassTask
from ..tasks.records import UnitLabels
from ..tasks.tags.task import TagTask
from ..tasks.tokens.task import TokenTask


def todays_record(name: str, fields: dict[str, Any], records: Mapping[str, Any]) -> Any:
    if name == "TagSets":
        return TagTask(fields["types"], fields["num_rows"])
    if name == "Sentences":
        return TokenTask.of(fields["types"], fields["starts"], fields["words"])
    if name == "Tagged":
        return UnitLabels(fields["layout"], fields["labels"])
    if name == "Labelled":
        fields = {key: value for key, value in fields.items() if key not in ("num_tags", "are_words")}
    return records[name](**fields)


def todays_state(fields: dict[str, Any]) -> dict[str, Any]:
    fields = dict(fields)
    class_names = fields.pop("class_names")
    task = fields.pop("layout", None) or ClassTask(class_names, len(fields["readable"]))
    spelling = fields.pop("spelling", {})
    task = dataclasses.replace(task, spelling=spelling)
    return fields | {"task": task, "beliefs": with_support(task, fields["beliefs"], fields["data"].votes)}
