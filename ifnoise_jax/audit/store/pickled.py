"""`NoiseRobustClassifier`'s pickled state: a version, and plain data that names no class of ours."""

import functools
import json
from collections.abc import Mapping
from typing import Any

from ...errors import InputError
from ...models.catalogue import build_module
from ...models.stored import Model
from ..encoders.preprocessing import Preprocessing
from ..learners.estimator import estimator_logits

PICKLE_VERSION = 4


def _plain_model(model: Model) -> dict[str, Any]:
    """A user's own estimator stands in the place of the function that calls it."""
    params = dict(model.variables["params"])
    for name, term in params.items():
        if isinstance(term, dict) and "predict" in term:
            params[name] = term | {"predict": term["predict"].args}
    return {
        "variables": {**model.variables, "params": params},
        "input_shape": model.input_shape,
        "num_classes": model.num_classes,
        "architecture": model.architecture,
    }


def _model_of(stored: dict[str, Any]) -> Model:
    params = dict(stored["variables"]["params"])
    for name, term in params.items():
        if isinstance(term, dict) and "predict" in term:
            params[name] = term | {"predict": functools.partial(estimator_logits, *term["predict"])}
    shape = stored["input_shape"]
    num_classes = stored["num_classes"]
    architecture = stored["architecture"]
    module = build_module(
        architecture["name"], architecture["settings"], shape, num_classes, architecture["precision"]
    )
    return Model(module, {**stored["variables"], "params": params}, shape, num_classes, architecture)


def plain_state(attributes: Mapping[str, Any]) -> dict[str, Any]:
    kept = dict(attributes)
    state: dict[str, Any] = {"format_version": PICKLE_VERSION, "attributes": kept}
    if "model_" in kept:
        state["model"] = _plain_model(kept.pop("model_"))
    if isinstance(kept.get("encoder_"), Preprocessing):
        description, arrays = kept.pop("encoder_").stored()
        state["preprocessing"] = json.dumps(description), arrays
    return state


def attributes_of(state: dict[str, Any]) -> dict[str, Any]:
    """Before version 4, the state was the attributes, and `support/old_pickles.py` finds their classes."""
    if "format_version" not in state:
        attributes = {"estimator": None, "encoder": None, **state}  # version 1 had neither setting
        attributes.pop("_sklearn_version", None)
        return attributes
    if state["format_version"] > PICKLE_VERSION:
        raise InputError("this classifier is from a newer ifnoise_jax; upgrade to open it")
    attributes = dict(state["attributes"])
    if "model" in state:
        attributes["model_"] = _model_of(state["model"])
    if "preprocessing" in state:
        description, arrays = state["preprocessing"]
        attributes["encoder_"] = Preprocessing.restored(json.loads(description), arrays)
    return attributes
