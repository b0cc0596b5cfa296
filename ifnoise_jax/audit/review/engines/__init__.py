"""A family of label models each, behind the calls that a run makes of one."""

from ...tasks.interface import Task
from .categorical import CategoricalEngine
from .gaussian import GaussianEngine
from .interface import Engine

_ENGINES: dict[str, Engine] = {"categorical": CategoricalEngine(), "Gaussian": GaussianEngine()}


def engine_of(task: Task) -> Engine:
    return _ENGINES[task.learning.family]
