"""The learners that `auto` blends. Each entry offers its variants, and the best out of fold is kept."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, cast

import numpy as np

from ..learners.interface import Fit, Learner, Task
from ..learners.kernel import KernelLearner
from ..learners.linear import LinearLearner, scalings
from ..learners.naive_bayes import NaiveBayesLearner
from ..learners.sparse import SparseLearner
from . import sizes

_LEAST_SHARE = 0.08


class Member(NamedTuple):
    learner: Learner
    fit: Fit


Members = dict[str, Member]
Offer = Callable[[Task, Members], Iterable[Learner]]  # it sees the members that were chosen before it


def linear_of(members: Members) -> LinearLearner:
    """Its choice of scaling serves the other dense learners too."""
    return cast(LinearLearner, members["linear"].learner)


def _linear(task: Task, earlier: Members) -> Iterator[Learner]:
    for name, scaling in scalings(task.features.dense).items():
        if task.variants.get("linear", name) == name:
            yield LinearLearner(task, name, scaling)


def _kernel(task: Task, earlier: Members) -> Iterator[Learner]:
    size = len(task.fold) * task.num_classes
    num_landmarks = min(sizes.MAX_LANDMARKS, int(sizes.KERNEL_BUDGET / size))
    if num_landmarks >= sizes.MIN_LANDMARKS:
        for narrowing in (0.5, 2.0) if size <= sizes.SIZE_FOR_TWO_KERNELS else (0.5,):
            if task.variants.get("kernel", narrowing) == narrowing:
                yield KernelLearner(task, linear_of(earlier).view.basis, num_landmarks, narrowing)


def _counts(
    build: Callable[[Task, str], Learner], block: str, task: Task, earlier: Members
) -> Iterator[Learner]:
    if (counts := task.features.sparse.get(block)) is not None:
        size = max(counts.nnz / sizes.MOST_COUNTS, counts.shape[1] / sizes.MOST_TERMS)
        if size * task.num_classes <= 1:
            yield build(task, block)


LEARNERS: dict[str, Offer] = {
    "linear": _linear,
    "kernel": _kernel,
    "words": functools.partial(_counts, SparseLearner, "words"),
    "naive Bayes": functools.partial(_counts, NaiveBayesLearner, "words"),
    "characters": functools.partial(_counts, SparseLearner, "characters"),
}


def recruit(task: Task, likelihood: np.ndarray, offers: Mapping[str, Offer]) -> Members:
    members: Members = {}
    for name, offer in offers.items():
        start = None
        for learner in offer(task, members):
            fit = learner.fit(likelihood, start)
            start = fit._replace(state=None)  # a variant's best setting is near the last one's
            if name not in members or fit.loss < members[name].fit.loss:
                members[name] = Member(learner, fit)
    return members


def worth_keeping(members: Members, weights: np.ndarray) -> Members:
    """Drops those with next to no share of the plain blend. The dense ones may yet gain from a correction."""
    return {
        name: member
        for (name, member), weight in zip(members.items(), weights, strict=True)
        if member.learner.is_dense or weight >= _LEAST_SHARE * weights.sum()
    }


def retuned(members: Iterable[Member], likelihood: np.ndarray) -> list[Member]:
    return [Member(learner, learner.fit(likelihood, fit)) for learner, fit in members]
