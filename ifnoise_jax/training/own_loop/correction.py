"""A correction's functions, as a user calls them: on one device or many, however those are arranged."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from ...core.devices import NamedAxes, split_along
from ...core.meshes import call_on_any_mesh, spec_of
from ...core.precision import exact
from ...errors import InputError
from ...methods.protocol import splits_rows
from ...rows.arrays import as_key
from ...rows.labels import Labels
from .batches import Given, is_soft
from .devices import joined_along, own_share
from .estimating import estimate
from .heads import ClassHead, PairHead, TagHead
from .restoring import restored
from .state import CorrectionState, StageSpan, Verdicts


def _with_tables(state: CorrectionState, change: Callable[[Any], Any]) -> CorrectionState:
    methods = ((own._replace(rows=jax.tree.map(change, own.rows)), rest) for own, rest in state.methods)
    return state._replace(methods=tuple(methods))


def _remembers_rows(state: CorrectionState) -> bool:
    return bool(jax.tree.leaves([method.rows for method, _ in state.methods]))


class Correction:
    """What `make_correction` returns. All but `estimate` and `restore` are pure functions.

    Attributes:
        stages: each one's `name`, `first_step`, whether it `needs_estimate`, and whether its paper would
            `restart` the network there.
    """

    def __init__(self, head: ClassHead, axes: NamedAxes) -> None:
        self._head = head
        self._axes = axes
        self.stages: tuple[StageSpan, ...] = head.stages.spans

    def init(self, key: Array | int, *, row_sharding: NamedSharding | None = None) -> CorrectionState:
        """The first state.

        Args:
            key: a PRNG key or a seed.
            row_sharding: splits the tables of a method that remembers each row, along their first axis.

        Returns:
            The state.
        """

        def first(key: Array) -> CorrectionState:
            state = self._head.init(key)
            if _remembers_rows(state) and not self._head.stages.knows_rows:
                raise InputError("this method remembers each row, so make_correction needs num_rows=")
            # Each leaf gets a fixed type, and a buffer of its own that can be donated.
            return jax.tree.map(lambda leaf: jnp.array(leaf, leaf.dtype), state)

        if row_sharding is None:
            return first(as_key(key))
        whole = NamedSharding(row_sharding.mesh, PartitionSpec())
        places = jax.tree.map(lambda _: whole, jax.eval_shape(first, as_key(key)))
        return jax.jit(first, out_shardings=_with_tables(places, lambda _: row_sharding))(as_key(key))

    def _gathered(self, given: Given, is_judged: bool = False) -> NamedAxes:
        """The axes along which the method needs the whole batch."""
        stages = self._head.stages
        own_rows = self._head.rows_of(np.shape(given.logits))
        if not all(splits_rows(stage.method, own_rows, self._axes.rows) for stage in stages.recipe):
            return self._axes
        needs_all_classes = is_judged or is_soft(given)
        keeps_classes_split = (
            type(self._head) is ClassHead and stages.reads_shortlists and not needs_all_classes
        )
        return NamedAxes(None, None if keeps_classes_split else self._axes.classes)

    def _call(
        self,
        function: Callable[..., Any],
        specs: Any,
        gathered: NamedAxes,
        state: CorrectionState,
        given: Given,
        *keys: Array,
    ) -> Any:
        if given.rows is None and _remembers_rows(state):
            raise InputError("this method remembers each row, so give the batch's row numbers as rows=")

        def on_batch(keys: tuple[Array, ...], state: CorrectionState, given: Given) -> Any:
            arrays = Given._make(
                each if each is None or isinstance(each, Labels) else jnp.asarray(each) for each in given
            )
            split = NamedAxes._make(
                None if whole else name for name, whole in zip(self._axes, gathered, strict=True)
            )
            with split_along(split):
                return exact(function)(*keys, state, joined_along(gathered, arrays))

        return call_on_any_mesh(on_batch, (keys, state, given), specs)

    def _label_spec(self, logits: Any) -> PartitionSpec:
        spec = spec_of(logits)
        return (
            spec
            if isinstance(self._head, PairHead | TagHead)
            else PartitionSpec(*spec[: np.ndim(logits) - 1])
        )

    def loss(
        self,
        key: Array,
        state: CorrectionState,
        logits: Any,
        labels: Any = None,
        *,
        features: Any = None,
        rows: Any = None,
        mask: Any = None,
        weights: Any = None,
        true_labels: Any = None,
        annotators: Any = None,
    ) -> tuple[Array, CorrectionState]:
        """The batch's loss, and the state after it.

        The loss has derivatives of every order, by the logits, the features and the weights. The state is a
        constant, before and after, and [some methods hold more constant](own-loop.md#derivatives).

        Args:
            key: a new PRNG key for each step.
            state: from `init`, or from the step before.
            logits: [B, K] or [B, tokens, K]. For pairs, margins [B].
            labels: class indices, shaped as the logits without the K. For pairs, 0 or None where the first
                answer was chosen, and 1 where the second was. For tags, 0 or 1, shaped as the logits. Pairs
                and tags may lie between 0 and 1. A negative label is none. Soft labels are floats shaped
                as the logits. With `annotators`, a last axis holds the votes.
            features: the last layer's inputs; for pairs, the first answer's less the second's. They let true
                labels, and `tv-if` with 3 to 32 classes, find errors that depend on the input.
            rows: row numbers, for the methods that remember rows. With them and `num_rows`, a guarded method
                sets aside one row in twenty, from 20 to 500: it reads their labels, and never trains on them.
            mask: false for padding; shaped as the labels, or [B].
            weights: what each label counts for, in the mean and in the counts of T; shaped like `mask`.
            true_labels: one for each label, or -1 where none is known. They train the network, and teach
                how the other labels are to be read.
            annotators: who gave each vote, from 0: [B, votes], or [votes] if they are the same for all rows.

        Returns:
            The loss and the next state. The loss is NaN if a logit or weight is not finite, or a label, row
            number or weight is out of range. Such a row never enters the state.
        """
        specs = PartitionSpec(), jax.tree.map(spec_of, state)
        given = Given(logits, labels, features, rows, mask, weights, true_labels, annotators)
        return self._call(self._head.loss, specs, self._gathered(given), state, given, key)

    def losses(
        self,
        key: Array,
        state: CorrectionState,
        logits: Any,
        labels: Any = None,
        *,
        features: Any = None,
        rows: Any = None,
        mask: Any = None,
        true_labels: Any = None,
        annotators: Any = None,
    ) -> tuple[Array, CorrectionState]:
        """As `loss`, with one loss for each label, and 0 where there is none. Their mean is `loss`'s.

        A term that belongs to the whole batch, such as TV's regulariser, is shared out by how much each row
        moves it.
        """
        specs = self._label_spec(logits), jax.tree.map(spec_of, state)
        given = Given(logits, labels, features, rows, mask, None, true_labels, annotators)
        gathered = self._gathered(given)
        values, state = self._call(self._head.losses, specs, gathered, state, given, key)
        return own_share(gathered, values, logits), state

    def judge(
        self,
        state: CorrectionState,
        logits: Any,
        labels: Any = None,
        *,
        features: Any = None,
        rows: Any = None,
        mask: Any = None,
        true_labels: Any = None,
        annotators: Any = None,
    ) -> Verdicts:
        """How likely each label is to be wrong, by Bayes' rule under T. The arguments are those of `loss`.

        It is only as good as the logits: a network that has memorised a wrong label clears it. `true_labels`
        that `loss` has not met correct the verdicts on the rest of this batch, so give all rows at once.
        Of several votes, the commonest is judged.
        """
        specs = Verdicts(self._label_spec(logits), spec_of(logits), self._label_spec(logits))  # type: ignore[arg-type]
        given = Given(logits, labels, features, rows, mask, None, true_labels, annotators)
        gathered = self._gathered(given, is_judged=True)
        verdicts = self._call(self._head.judge, specs, gathered, state, given)
        return Verdicts._make(own_share(gathered, each, logits) for each in verdicts)

    def matrix(self, state: CorrectionState, annotator: Any = None) -> Any:
        """T, the noise matrix: [K, K], [tags, 2, 2] for tags, or a `core.CompactMatrix` for a large head.

        It is the T that the loss uses, so I where no noise is shown: see `state.noise`. For a method that has
        none, it is counted from recent batches. True labels and annotators' votes give their own T. With
        `annotator`, it is that one's.
        """
        return exact(self._head.matrix)(state, annotator)

    def estimate(
        self,
        key: Array | int,
        state: CorrectionState,
        logits: Any,
        labels: Any,
        *,
        features: Any = None,
        held_out: Any = None,
    ) -> CorrectionState:
        """Estimates T on the host. Call it just before the `first_step` of each stage that `needs_estimate`.

        Args:
            key: a PRNG key or a seed.
            state: one copy of it.
            logits: the network's, on all rows in order.
            labels: of all rows.
            features: of all rows, for a method whose T depends on them.
            held_out: row numbers to leave out.

        Returns:
            The state, in the stage that is due.
        """
        return estimate(self._head.stages, key, state, logits, labels, features=features, held_out=held_out)

    def restore(self, saved: Any) -> CorrectionState:
        """A state that this or an earlier release saved, in today's structure.

        Args:
            saved: the state, the dict that Flax or Orbax reads without a target, or its list of leaves.

        Returns:
            The state.
        """
        return jax.tree.map(jnp.array, restored(saved, self.init(0), self._head.stages))
