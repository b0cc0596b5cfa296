"""`make_correction`: from a method's name and a run's sizes to a correction."""

from collections.abc import Sequence
from typing import Any, Literal, overload

import jax
import numpy as np

from ...core.devices import NamedAxes
from ...errors import InputError, require_known
from ...methods import METHODS
from ...methods.protocol import ENDLESS, Method, Passes, Problem, Recipe, Stage, own_recipe
from ...methods.shared.label_reader import LabelReader
from ...rows.labels import MAX_CLASSES, Labels, Votes, check_labels
from ...support.settings import declared_settings
from ..plan import split_epochs
from .correction import Correction
from .heads import ClassHead, PairHead, TagHead
from .numbers import NumberCorrection
from .stages import Stages

_EPOCHS_WITHOUT_ROWS = 20
_NOMINAL_STEPS = 2000
_NOMINAL_EPOCHS = 10
_ASIDE_SHARE = 0.05
_LEAST_ASIDE = 20
_MAX_ASIDE = 500  # rows: enough to see a gap of five points between them and the training rows


def _recipe(method: Any, settings: dict[str, Any], head: str) -> Recipe:
    if not isinstance(method, str):
        if settings:
            raise InputError(f"a method of your own takes no {next(iter(settings))}")
        return own_recipe(method)
    require_known("method", method, METHODS)
    declared = declared_settings(METHODS[method].build)
    settings = {**METHODS[method].for_pairs, **settings} if head == "pairs" else settings
    for name in settings:
        require_known("setting for this method:", name, declared)
    return METHODS[method].build(**{name: declared[name].check(value) for name, value in settings.items()})


def fits_any_loop(recipe: Recipe) -> bool:
    return all(stage.method.passes in (None, Passes(), Passes(unlabelled=True)) for stage in recipe)


def _all_labels(labels: Any, num_rows: int | None, num_classes: int) -> Labels:
    if labels is not None:
        return Votes.from_columns(check_labels(labels, num_rows or 0, num_classes)[0]).distributions()
    even: Any = np.arange(num_rows or num_classes, dtype=np.int32)[:, None] % num_classes  # as a stand-in
    return Labels(even, np.ones(even.shape, np.float32))  # type: ignore[arg-type]


def _check_fit(stages: Stages, head: str) -> None:
    """Refuses a method that cannot serve the head."""
    states = [method for method, _ in jax.eval_shape(stages.init, jax.random.key(0)).methods]
    if head != "classes" and (
        jax.tree.leaves([each.rows for each in states]) or any(span.needs_estimate for span in stages.spans)
    ):
        raise InputError(
            f"this method remembers rows or makes a pass over them, which head={head!r} does not offer; "
            "use tv-if, or give a known transition="
        )
    whole = jax.tree.leaves([(each.learned, each.shared) for each in states])
    if stages.steppers[0].problem.compact and any(
        leaf.shape[-2:] == (stages.num_classes,) * 2 for leaf in whole
    ):
        raise InputError(
            f"this method holds {stages.num_classes} x {stages.num_classes} numbers; use tv-if, tvd or if-f "
            "with their own counted matrix, or pass compact=False"
        )


@overload
def make_correction(*, head: Literal["numbers"], axis_name: str | None = None) -> NumberCorrection: ...  # type: ignore[overload-overlap]


@overload
def make_correction(method: str | Method | Sequence[Stage] = "tv-if", **settings: Any) -> Correction: ...


def make_correction(
    method: str | Method | Sequence[Stage] = "tv-if",
    *,
    num_classes: int = 0,
    steps: int | None = None,
    batch_size: int = 0,
    head: str = "classes",
    num_rows: int | None = None,
    labels: Any = None,
    num_annotators: int = 0,
    axis_name: str | None = None,
    class_axis_name: str | None = None,
    compact: bool | None = None,
    **settings: Any,
) -> Correction | NumberCorrection:
    """A method as pure functions, for a training loop of your own.

    Args:
        method: a name from `ifnoise methods`, or a `Method` or stages of your own.
        num_classes: K; 2 for pairs, and the number of tags for tags.
        steps: of the whole run. The stages share them, and the method's constants are scaled to them. With
            None, they are scaled to 2,000 steps or ten epochs, whichever is more, and the last stage goes on.
        batch_size: the rows in one step, over all devices. With a token axis, count the unmasked tokens.
        head: what the logits mean. `classes`: one class a row. `pairs`: the first answer's score less the
            second's. `tags`: the log odds of each of several tags. `numbers`: predictions of a number, for
            which only `axis_name` is needed.
        num_rows: of the training set. Methods that remember rows need it, and it gives the others their
            epochs.
        labels: every row's given label [N]. `plc` and `ilfc` need them; they also give `num_rows`.
        num_annotators: how many there are, if `loss` will be told who gave each label.
        axis_name: under `pmap` or `shard_map`, of the devices that share a batch's rows. Every device must
            pass the same key, and gets the global batch's loss. Average the gradients over it as usual.
        class_axis_name: likewise, of the devices that share a row's classes or tags.
        compact: hold T as a `core.CompactMatrix`, whose size grows with K alone. By default, past 5,000
            classes.
        **settings: the method's own, such as `gamma`.

    Returns:
        The correction.
    """
    require_known("head", head, ("classes", "pairs", "tags", "numbers"))
    if head == "numbers":
        if method != "tv-if" or settings:
            raise InputError("head='numbers' has one method, and takes no settings; leave them out")
        return NumberCorrection(axis_name)
    recipe = _recipe(method, settings, head)
    if not fits_any_loop(recipe):
        raise InputError(
            "this method needs more than one network's logits on one view, so use train or PmapTrainer"
        )
    if head == "pairs" and (num_classes != 2 or class_axis_name):
        raise InputError("head='pairs' has one margin a row, so give num_classes=2 and no class_axis_name")
    size = num_classes if head == "classes" else 2
    needs_labels = isinstance(method, str) and METHODS[method].needs_labels
    num_rows = num_rows or (None if labels is None else len(labels))
    endless = steps is None
    if steps is None:
        steps = max(_NOMINAL_STEPS, _NOMINAL_EPOCHS * (num_rows or 0) // max(batch_size, 1))
    if min(size - 1, num_classes, steps - len(recipe) + 1, batch_size, num_rows or 1) < 1:
        raise InputError(f"give at least 2 classes, {len(recipe)} steps and a batch of 1")
    if needs_labels and labels is None and head == "classes":
        raise InputError(f"{method} starts from every row's label, so make_correction needs labels=")
    is_read = head == "classes" and (size <= MAX_CLASSES or needs_labels)
    given = _all_labels(labels if is_read else None, num_rows, size)

    epoch = -(-num_rows // batch_size) if num_rows else steps
    if steps // epoch < max(len(recipe), 2):
        epoch = max(steps // _EPOCHS_WITHOUT_ROWS, 1)
    compact = head == "classes" and (size > MAX_CLASSES if compact is None else compact)
    seen = batch_size * (2 if head == "pairs" else 1)
    aside = min(int(_ASIDE_SHARE * (num_rows or 0)), _MAX_ASIDE)
    if aside < _LEAST_ASIDE or recipe[-1].method.observe is None:
        aside = 0
    sizes = ((num_rows or ENDLESS) - aside, aside)
    problems = [
        Problem(size, seen, length * epoch, length, given, compact, sizes, endless)
        for length in split_epochs(recipe, steps // epoch)
    ]
    name = method if isinstance(method, str) else " ".join(stage.name for stage in recipe)
    reader = LabelReader(size, num_annotators, epoch, compact)
    stages = Stages(recipe, problems, reader, num_rows is not None, f"{name} {head}")
    if head != "classes" or compact:
        _check_fit(stages, head)
    chosen = (
        TagHead(stages, num_classes)
        if head == "tags"
        else PairHead(stages)
        if head == "pairs"
        else ClassHead(stages)
    )
    return Correction(chosen, NamedAxes(axis_name, class_axis_name))
