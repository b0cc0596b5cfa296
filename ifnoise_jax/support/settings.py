"""Settings declared in a signature, as `Annotated[type, About(...)]`: listed, parsed and checked alike."""

import inspect
import math
import numbers
import typing
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..errors import InputError, require_known


class About(NamedTuple):
    """What a setting means, and the values that it takes: a closed range, or a list of words."""

    meaning: str
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()


class Setting(NamedTuple):
    name: str
    kinds: tuple[Any, ...]
    default: Any
    about: About

    def check(self, value: Any) -> Any:
        """`value`, converted if it was typed as text, or an `InputError` that says what is allowed."""
        if value is None and type(None) in self.kinds:
            return None
        if bool in self.kinds:
            word = str(value).lower()
            require_known(f"value for {self.name}", word, ("true", "false"))
            return word == "true"
        if int in self.kinds or float in self.kinds:
            return self._check_number(value)
        if self.about.choices and (isinstance(value, str) or self.kinds == (str,)):
            require_known(self.name, str(value).lower(), self.about.choices)
            return value.lower()
        return value

    def _check_number(self, value: Any) -> float:
        whole = int in self.kinds
        try:
            number = float(value) if isinstance(value, str | numbers.Real) else math.nan
        except ValueError:
            number = math.nan
        low = self.about.low
        high = self.about.high
        if not (math.isfinite(number) and low <= number <= high) or (whole and number % 1):
            limits = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
            raise InputError(f"{self.name} must be a {'whole ' * whole}number {limits}, not {value!r}")
        return int(number) if whole else number


def declared_settings(owner: Callable[..., Any]) -> dict[str, Setting]:
    """The annotated parameters of a function or dataclass."""
    settings = {}
    for name, parameter in inspect.signature(owner).parameters.items():
        kind, about = typing.get_args(parameter.annotation)
        settings[name] = Setting(name, typing.get_args(kind) or (kind,), parameter.default, about)
    return settings


def settings_of(owner: Callable[..., Any], checked: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting of `owner`: the `checked` value, or else the default."""
    return {name: checked.get(name, setting.default) for name, setting in declared_settings(owner).items()}
