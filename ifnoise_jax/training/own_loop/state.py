"""What a correction carries from step to step, and what it says of a batch."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...core.compact import Matrix
from ...methods.protocol import MethodState
from ...methods.shared.guard_state import GuardState, NoiseReading
from ...methods.shared.label_reader import ReaderState
from ...rows.arrays import PyTree

FORMAT_VERSION = 4


class CorrectionState(NamedTuple):
    """A pytree of arrays. Save it beside your optimiser's.

    With `head="tags"`, `agreement` and all after it have a first axis for the tags, and K is 2.

    Attributes:
        step: [], how many steps have been taken.
        stage: [], the index in `Correction.stages` of the stage that the next step is in.
        rate_scale: [], the factor that the method's paper puts on the network's learning rate in this stage.
        agreement: [], the share of the last batch's labels that the network predicted.
        confusion: [K, K] or a `core.CompactMatrix`, recent counts of predicted classes against given labels.
        methods: each stage's own state and its optimiser's.
        reader: what true labels and annotators' votes have taught.
        kind: [2], the state's format version, and a checksum of its method's name.
    """

    step: Array
    stage: Array
    rate_scale: Array
    agreement: Array
    confusion: Matrix
    methods: tuple[tuple[MethodState, PyTree], ...]
    reader: Any = None  # a state that release 0.3 pickled lacks these two
    kind: Any = None

    @property
    def noise(self) -> NoiseReading | None:
        """What the guard can tell of the labels so far. None for a method without one."""
        guards = [method.shared for method, _ in self.methods if isinstance(method.shared, GuardState)]
        if not guards:
            return None
        place = jnp.maximum(self.stage - (len(self.methods) - len(guards)), 0)  # the guarded stages come last
        guard = jax.tree.map(
            lambda *each: jnp.stack(each)[place], *(each._replace(bases=()) for each in guards)
        )

        def read(guard: GuardState, reader: ReaderState) -> NoiseReading:
            return reader.reading(guard.reading())

        return (jax.vmap(read) if self.agreement.ndim else read)(guard, self.reader)

    @property
    def predictions_per_label(self) -> Array:
        """[K]: each class's recent predictions for each of its labels. Near 0, the class is being lost."""
        predicted = self.confusion.sum(-1)
        labelled = self.confusion.sum(-2)
        return jnp.where(labelled > 0, predicted / jnp.where(labelled > 0, labelled, 1), 1)


class Verdicts(NamedTuple):
    """What `Correction.judge` says of each label.

    Attributes:
        error_probability: shaped as the labels, the chance that each is wrong; 0 where there is no label.
        posterior: shaped as the logits, their softmax or sigmoid once the label is taken into account.
        suggested: shaped as the labels, the likeliest true label.
    """

    error_probability: Array
    posterior: Array
    suggested: Array


class StageSpan(NamedTuple):
    name: str
    first_step: int
    needs_estimate: bool
    restart: bool
