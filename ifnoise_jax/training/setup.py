"""From names and settings to a recipe, a module and the options of a run."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array

from ..errors import InputError, require_known
from ..methods import METHODS
from ..methods.protocol import Recipe, own_recipe
from ..models.catalogue import MODELS, build_module, default_model
from ..models.hub import Pretrained
from ..models.layers import Network
from ..models.linen import init_network, own_network
from ..models.pretrained import with_resnet_weights
from ..rows.arrays import PyTree, digest
from ..runtime.compiling import jit_for_one_call
from ..support.settings import declared_settings, settings_of
from .augment import crop_and_flip
from .options import Options, jitter_for_true_labels
from .plan import StagePlan
from .step import StepFunctions
from .targets import Targets

# These are recorded only when used, so that runs of that format still resume.
_SINCE_FORMAT_1 = ("margins", "shift", "mirror", "jitter")


class Setup(NamedTuple):
    recipe: Recipe
    module: Any
    options: Options
    optimizer: optax.GradientTransformation
    architecture: dict[str, Any] | None
    settings: dict[str, Any]  # every setting, given or default
    weights: PyTree | None = None  # that the user's module came with
    augment: Callable[..., Any] | None = None

    def learners(self, plans: Sequence[StagePlan], targets: Targets) -> list[StepFunctions]:
        return [
            StepFunctions(
                self.module,
                stage.method,
                stage.optimizer or self.optimizer,
                problem,
                rate,
                self.augment,
                self.options.margins,
                targets.reader(problem.steps // problem.epochs),
                targets.class_weights,
            )
            for stage, (problem, rate, _) in zip(self.recipe, plans, strict=True)
        ]

    def initializer(self, inputs: Any) -> Callable[[Array], PyTree]:
        """key -> the network's first variables, with the input scaling or the pretrained weights."""
        if self.weights is not None:
            return lambda key: self.weights
        scaling = {"scaling": self.module.measure(inputs)} if isinstance(self.module, Network) else {}
        example = jax.tree.map(np.zeros_like, inputs[np.zeros(1, int)])
        fresh = jit_for_one_call(functools.partial(init_network, module=self.module, example=example))

        def initialize(key: Array) -> PyTree:
            variables = {**fresh(key), **scaling}
            if self.architecture and self.architecture["settings"].get("pretrained"):
                return with_resnet_weights(
                    variables, Pretrained.find(str(MODELS[self.architecture["name"]].weights)).tensors()
                )
            return variables

        return initialize


class Choice(NamedTuple):
    """A method, a model and the settings that were given for them, checked. `choose` makes one."""

    method: Any
    model: Any
    given: Mapping[str, Any]
    optimizer: optax.GradientTransformation | None = None  # the user's own
    augment: Callable[..., Any] | None = None  # the user's own

    def with_values(self, values: Mapping[str, Any]) -> "Choice":
        """With arrays in place of the names of the files that held them."""
        return self._replace(given={**self.given, **values})


def choose(method: Any, model: Any, given: Mapping[str, Any]) -> Choice:
    """The one check of names and settings. It needs no data, so it can come before a slow read."""
    given = dict(given)
    owners: list[Callable[..., Any]] = []
    is_own = isinstance(given.get("optimizer"), optax.GradientTransformation)
    optimizer = given.pop("optimizer") if is_own else None
    augment = given.pop("augment") if callable(given.get("augment")) else None
    if isinstance(method, str):
        require_known("method", method, METHODS)
        owners.append(METHODS[method].build)
    if isinstance(model, str):
        require_known("model", model, MODELS)
        owners.append(MODELS[model].build)
    elif model is None:  # the data will choose between these
        owners += [MODELS[name].build for name in ("mlp", "cnn")]
    declared = {
        name: setting for owner in (*owners, Options) for name, setting in declared_settings(owner).items()
    }
    for name in given:
        require_known("setting for this method and model:", name, declared)
    return Choice(
        method,
        model,
        {name: declared[name].check(value) for name, value in given.items()},
        optimizer,
        augment,
    )


def resolve_setup(
    choice: Choice, shape: tuple[int, ...], num_classes: int, targets: Targets | None = None
) -> Setup:
    """Fills in the defaults that follow the data. `shape` is that of all the inputs."""
    method, model, given, own_optimizer, own_augment = choice
    if model is None:
        model = default_model(tuple(shape[1:]))
        choose(method, model, given)  # the other default's settings are now refused
    suited = dict(MODELS[model].options if isinstance(model, str) else {})
    if isinstance(method, str):
        suited |= METHODS[method].options
        suited |= (
            METHODS[method].image_options if isinstance(model, str) and MODELS[model].needs_images else {}
        )
    defaults = Options(**suited).scaled_to(shape[0])
    taught = {}
    if targets and len(targets.true_rows) and model == "mlp":
        defaults = defaults.for_true_labels(shape)
        taught = {"jitter": jitter_for_true_labels(shape)}
    if own_optimizer:  # it brings its own schedule
        defaults = dataclasses.replace(defaults, schedule="constant")
    options = Options(**settings_of(Options, {**dataclasses.asdict(defaults), **given}))
    if options.augment and len(shape) != 4:
        raise InputError(
            "augment crops and flips images, so it needs inputs of (rows, height, width, channels)"
        )

    method_settings = settings_of(METHODS[method].build, given) if isinstance(method, str) else {}
    recipe = METHODS[method].build(**method_settings) if isinstance(method, str) else own_recipe(method)
    model_settings = {}
    architecture = None
    weights = None
    if isinstance(model, str):
        if len(shape) == 1:
            raise InputError(f"{model} takes one array; for a tree of inputs, give a module of your own")
        with_flips = METHODS[method].augmented_network if options.augment and isinstance(method, str) else {}
        model_settings = settings_of(MODELS[model].build, {**with_flips, **taught, **given})
        architecture = {"name": model, "settings": model_settings, "precision": options.precision}
        module = build_module(model, model_settings, tuple(shape[1:]), num_classes, options.precision)
    else:
        module, weights = own_network(model)

    settings = {
        "method": method if isinstance(method, str) else "own: " + ", ".join(stage.name for stage in recipe),
        "model": model if isinstance(model, str) else f"own: {type(model).__name__}",
        **method_settings,
        **model_settings,
        **dataclasses.asdict(options),
        **({"optimizer": "own"} if own_optimizer else {}),
        **({"augment": "own"} if own_augment else {}),
    }
    # Like the number of devices, these change no result, and may change on resuming.
    del settings["shard"], settings["monitor_every"]
    unused = [name for name in _SINCE_FORMAT_1 if settings.get(name) is None or settings[name] is False]
    plain = {name: _plain(value) for name, value in settings.items() if name not in unused}
    return Setup(
        recipe,
        module,
        options,
        own_optimizer or options.build_optimizer(),
        architecture,
        plain,
        weights,
        own_augment or (functools.partial(crop_and_flip, shift=options.shift) if options.augment else None),
    )


def _plain(value: Any) -> Any:
    """A setting as JSON can hold it. An array with a value for each row is known by its digest."""
    if isinstance(value, str | int | float | None):
        return value
    array = np.asarray(value)
    return array.tolist() if array.size <= 400 else f"array {digest(array)}"
