"""Where the classes that stored pickles name are today.

Pickle imports the module that it names. `FINDER` is the last that Python asks, so it acts only on such a
name, which no file answers to.
"""

import importlib
import importlib.abc
import importlib.machinery
from collections.abc import Callable
from types import ModuleType
from typing import Any

_PACKAGE = __name__.partition(".")[0]
# By the module that a pickle names: each name in it, and where that is now.
_MOVED: dict[str, dict[str, str]] = {
    "classifier": {"NoiseRobustClassifier": "audit.classifier.NoiseRobustClassifier"},
    "data": {},
    "data.columns": {"Encoder": "audit.encoders.interface.Encoder"},
    "data.preprocessing": {"Preprocessing": "audit.encoders.preprocessing.Preprocessing"},
    "encoders": {},
    "encoders.interface": {"Encoder": "audit.encoders.interface.Encoder"},
    "encoders.preprocessing": {"Preprocessing": "audit.encoders.preprocessing.Preprocessing"},
    "encoders.sentence_recipes": {
        "Recipe": "audit.encoders.sentence_recipes.Recipe",
        "Step": "audit.encoders.sentence_recipes.Step",
    },
    "learners": {},
    "learners.estimator": {"_logits": "audit.learners.estimator.estimator_logits"},
    "model": {"Model": "models.stored.Model"},
    "training.correction_stages": {"CorrectionState": "training.own_loop.state.CorrectionState"},
}


# Likewise, for the names that have left a module which is still there.
_RENAMED: dict[str, dict[str, str]] = {
    "methods.shared.guarded": {"Watch": "methods.shared.guarded.GuardState"},
}


def _found(place: str) -> Any:
    module, _, name = place.rpartition(".")
    return getattr(importlib.import_module(f"{_PACKAGE}.{module}"), name)


def old_names_of(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for one of the `_RENAMED` modules."""

    def find(name: str) -> Any:
        places = _RENAMED[module.partition(".")[2]]
        if name not in places:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return _found(places[name])

    return find


class _MovedModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package != _PACKAGE or inner not in _MOVED:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        for name, place in _MOVED[module.__name__.partition(".")[2]].items():
            setattr(module, name, _found(place))


FINDER = _MovedModules()
