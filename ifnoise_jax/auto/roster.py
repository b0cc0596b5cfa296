"""The learners that `auto` blends. Each entry offers its variants, and the best out of fold is kept."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, cast

import numpy as np

from ..learners.interface import Fit, Learner, Task
from ..learners.kernel import KernelLearner
from ..learners.linear import LinearLearner, scalings
from . import sizes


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
        yield LinearLearner(task, name, scaling)


def _kernel(task: Task, earlier: Members) -> Iterator[Learner]:
    size = len(task.fold) * task.num_classes
    num_landmarks = min(sizes.MAX_LANDMARKS, int(sizes.KERNEL_BUDGET / size))
    if num_landmarks >= sizes.MIN_LANDMARKS:
        for narrowing in (0.5, 2.0) if size <= sizes.SIZE_FOR_TWO_KERNELS else (0.5,):
            yield KernelLearner(task, linear_of(earlier).view.basis, num_landmarks, narrowing)


LEARNERS: dict[str, Offer] = {"linear": _linear, "kernel": _kernel}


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


def retuned(members: Iterable[Member], likelihood: np.ndarray) -> list[Member]:
    return [Member(learner, learner.fit(likelihood, fit)) for learner, fit in members]
