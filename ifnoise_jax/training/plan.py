"""What is fixed before the first step: the held-out rows, each stage's length and each epoch's order."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from ..errors import InputError
from ..methods.protocol import ENDLESS, Passes, Problem, Recipe
from .options import SCHEDULES, Options
from .targets import Targets

_TRUE_SHARE = 1 / 8


def host_generator(key: Array, *path: int) -> np.random.Generator:
    """A NumPy generator that depends on `key` and `path` alone; the host shuffles faster than XLA."""
    return np.random.default_rng([*np.asarray(jax.random.key_data(key)).tolist(), *path])


def split_rows(key: Array, targets: Targets, validation_share: float) -> tuple[np.ndarray, np.ndarray]:
    """The training and held-out rows. Blank rows are in neither; no class loses its last row."""
    labels = targets.labels
    labelled = np.setdiff1d(np.flatnonzero(np.asarray(labels.weight) > 0), targets.true_rows)
    shuffled = host_generator(key).permutation(labelled)
    first_of_class = np.unique(np.asarray(labels.classes)[shuffled, 0], return_index=True)[1]
    held_out = np.delete(shuffled, first_of_class)[: round(validation_share * len(shuffled))]
    return np.union1d(np.setdiff1d(shuffled, held_out), targets.true_rows), np.sort(held_out)


def epoch_order(key: Array, epoch: int, rows: np.ndarray, options: Options) -> np.ndarray:
    """[steps, B] row numbers. The last batch is filled with real rows written as ~row, which marks them
    as padding: they count for nothing in the loss, and batch statistics still see real data.
    """
    shuffled = host_generator(key, epoch).permutation(rows)
    padding = ~np.resize(shuffled, -len(rows) % options.batch_size)
    lines = np.concatenate([shuffled, padding]).astype(np.int32).reshape(-1, options.batch_size)
    return lines[: options.epoch_steps]


def split_epochs(recipe: Recipe, epochs: int) -> list[int]:
    """Each stage's epochs: in proportion to its share, at least one, and `epochs` in all."""
    if epochs < len(recipe):
        names = ", ".join(stage.name for stage in recipe)
        raise InputError(f"this method has {len(recipe)} stages ({names}), so give at least that many epochs")
    shares = np.array([stage.share for stage in recipe])
    wanted = epochs * shares / shares.sum()
    lengths = np.ones(len(recipe), int)
    for _ in range(epochs - len(recipe)):
        lengths[(wanted - lengths).argmax()] += 1
    return lengths.tolist()


class StagePlan(NamedTuple):
    problem: Problem
    rate: Callable[[Array], Array]  # the step in the stage -> the factor on the network's updates
    rows: np.ndarray  # those in its batches


def _with_repeats(rows: np.ndarray, true_rows: np.ndarray) -> np.ndarray:
    """The true rows come round again, until they fill their share of the batches."""
    wanted = int(_TRUE_SHARE / (1 - _TRUE_SHARE) * (len(rows) - len(true_rows)))
    return np.append(rows, np.resize(true_rows, max(wanted - len(true_rows), 0) * bool(len(true_rows))))


def plan_stages(
    recipe: Recipe, options: Options, targets: Targets, training_rows: np.ndarray, streamed: bool = False
) -> list[StagePlan]:
    labels = targets.labels
    with_blanks = np.union1d(training_rows, np.flatnonzero(np.asarray(labels.weight) == 0))
    rows = [
        _with_repeats(
            with_blanks if (stage.method.passes or Passes()).unlabelled else training_rows, targets.true_rows
        )
        for stage in recipe
    ]
    steps_per_epoch = np.array([-(-len(each) // options.batch_size) for each in rows])
    if options.epoch_steps:
        steps_per_epoch = steps_per_epoch.clip(options.epoch_steps * streamed, options.epoch_steps)
    lengths = np.array(split_epochs(recipe, options.epochs))
    curve_of_stage = np.cumsum([not stage.joins_schedule for stage in recipe])
    in_training = np.isin(np.arange(len(labels.classes)), training_rows)
    visible = labels._replace(shares=labels.shares * in_training[:, None])

    held_out = int(np.count_nonzero(np.asarray(labels.weight)[~in_training]))
    sizes = (ENDLESS if streamed else len(training_rows), held_out)

    def plan(index: int) -> StagePlan:
        on_curve = lengths * steps_per_epoch * (curve_of_stage == curve_of_stage[index])
        before = int(on_curve[:index].sum())
        total = int(on_curve.sum())

        def rate(step: Array) -> Array:
            return recipe[index].rate_scale * SCHEDULES[options.schedule]((before + step + 0.5) / total)

        epochs = int(lengths[index])
        steps = int(lengths[index] * steps_per_epoch[index])
        return StagePlan(
            Problem(targets.num_classes, options.batch_size, steps, epochs, visible, False, sizes),
            rate,
            rows[index],
        )

    return [plan(index) for index in range(len(recipe))]
