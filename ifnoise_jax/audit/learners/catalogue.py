"""Every learner. A new one is a file, and a line in `LEARNERS`.

The size of a problem sets each one's budget. All run, unless theirs buys nothing.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import cast

import numpy as np

from .bradley_terry import BradleyTerryLearner
from .gaussian import GaussianLearner
from .interface import Learner, Member, TrainingSet
from .kernel import KernelLearner
from .linear import LinearLearner
from .naive_bayes import NaiveBayesLearner
from .sampled import SampledLearner
from .scaling import scalings
from .sparse import SparseLearner
from .trees import TreesLearner, boosting_rounds

# Budgets. Each larger one buys a little accuracy on large sets, for time in proportion or more.
_MOST_ROWS = 40_000  # for the learners that are not linear in the features
_LANDMARKS = 25_000  # times the classes
_MOST_LANDMARKS = 1024
_ROWS_A_LANDMARK = 4  # whitening them costs their cube
_LANDMARKS_A_CLASS = 32
_GAMMA_FACTORS = (0.5, 2.0)  # the kernel's gamma, times the features' total variance

Members = dict[str, Member]
# The variants to choose from, given the members that were chosen before and the labels' likelihood.
Offer = Callable[[TrainingSet, Members, np.ndarray], Iterable[Learner]]


def _linear_of(members: Members) -> LinearLearner:
    """Its choice of scaling serves the other dense learners too."""
    return cast(LinearLearner, members["linear"].learner)


def _linear(training: TrainingSet, earlier: Members, likelihood: np.ndarray) -> Iterator[Learner]:
    offered = scalings(training.features.dense)
    for name in [wanted] if (wanted := training.variants.get("linear")) in offered else offered:
        yield LinearLearner(training, name, offered[name])


def _as_encoded(training: TrainingSet, *_: object) -> Iterator[Learner]:
    """The linear learner, on features whose encoder has scaled them."""
    yield LinearLearner(
        training, "unscaled", {"mean": np.zeros(1, np.float32), "deviation": np.ones(1, np.float32)}
    )


def _gaussian(training: TrainingSet, earlier: Members, likelihood: np.ndarray) -> Iterator[Learner]:
    yield GaussianLearner(_linear_of(earlier).view, training)


def _num_landmarks(num_rows: int, num_classes: int) -> int:
    wanted = max(num_rows // _ROWS_A_LANDMARK, _LANDMARKS_A_CLASS * num_classes, _MOST_LANDMARKS // 4)
    affordable = max(_LANDMARKS // num_classes, _MOST_LANDMARKS // 8)
    return min(wanted, affordable, _MOST_LANDMARKS)


def _kernel(training: TrainingSet, earlier: Members, likelihood: np.ndarray) -> Iterator[Learner]:
    """A narrower kernel is tried only where the boundaries clearly curve."""
    count = _num_landmarks(len(training.fold), training.num_classes)
    build = functools.partial(KernelLearner, scaling=_linear_of(earlier).view.basis, num_landmarks=count)
    for gamma_factor in [training.variants["kernel"]] if "kernel" in training.variants else _GAMMA_FACTORS:
        yield SampledLearner(training, _MOST_ROWS, functools.partial(build, gamma_factor=gamma_factor))
        if earlier["kernel"].fit.loss > 0.9 * earlier["linear"].fit.loss:
            return


def _trees(training: TrainingSet, earlier: Members, likelihood: np.ndarray) -> Iterator[Learner]:
    if not boosting_rounds(training.num_classes):
        return
    trees = SampledLearner(training, _MOST_ROWS, TreesLearner)
    best = min((each.fit for each in earlier.values()), key=lambda fit: fit.loss)
    if "trees" in training.variants or cast(TreesLearner, trees.inner).would_add_to(best, likelihood):
        yield trees


def _counts(
    build: Callable[[TrainingSet, str], Learner], block: str, training: TrainingSet, *_: object
) -> Iterator[Learner]:
    if block in training.features.sparse:
        yield SampledLearner(training, _MOST_ROWS, lambda sample: build(sample, block))


LINEAR_LEARNERS: dict[str, Offer] = {
    "rescaled": _linear,
    "as encoded": _as_encoded,
    "Bradley-Terry": lambda training, *_: [BradleyTerryLearner(training)],
}
LEARNERS: dict[str, Offer] = {
    "linear": _linear,
    "Gaussian": _gaussian,
    "kernel": _kernel,
    "words": functools.partial(_counts, SparseLearner, "words"),
    "naive Bayes": functools.partial(_counts, NaiveBayesLearner, "words"),
    "characters": functools.partial(_counts, SparseLearner, "characters"),
    "trees": _trees,
}
