"""Every task, by name. A new one is a `Task`, and a line here."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...errors import InputError, require_known
from ..files.formats.catalogue import is_conll
from .classes.task import ClassTask
from .interface import Task
from .pairs.task import PairTask
from .ratings.task import RatingTask
from .tags.task import TagTask
from .tokens.task import TokenTask

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (ClassTask, TagTask, TokenTask, RatingTask, PairTask)
}
DEFAULT_TASK = ClassTask.name


def task_named(name: str | None) -> type[Task]:
    require_known("task", name or DEFAULT_TASK, TASKS)
    return TASKS[name or DEFAULT_TASK]


def task_name_for(source: Any, asked: str | None) -> str | None:
    """What --task `asked` for, unless the kind of file settles it."""
    task = task_named(asked)
    if not (isinstance(source, Path) and is_conll(source)):
        return asked
    if asked and not task.reads_conll:
        raise InputError(
            f"{source} has a tag for each word, so its task is {TokenTask.name}, and not {asked}"
        )
    return asked or TokenTask.name


def stored_task(description: Mapping[str, Any]) -> Task:
    """That of a run's model, bound to no rows."""
    types = description.get("types", description.get("class_names", ()))
    return task_named(description.get("task"))(types, 0, description.get("spelling", {}))
