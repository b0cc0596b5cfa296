"""The learners' fits as one model."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from ...label_models.mixture import MixtureParams
from ...models.stored import Model
from ...models.term_sum import summed
from ...models.terms import SUM, THRESHOLDS
from ..learners.interface import Member

_MIN_WEIGHT = 1e-3  # of the total: a lighter member costs time in each prediction, and changes none


_IN_WORDS = {
    "linear": "logistic regression",
    "Gaussian": "linear discriminant analysis",
    "kernel": "kernel logistic regression",
    "Bradley-Terry": "a linear Bradley-Terry model",
    "trees": "boosted trees",
    "words": "logistic regression on words",
    "characters": "logistic regression on letters",
    "naive Bayes on words": "naive Bayes on words",
    "naive Bayes on characters": "naive Bayes on letters",
}


class WeightedMembers(NamedTuple):
    """Its logits are sum_m weights[m] members[m] + bias."""

    members: list[Member]
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(
        cls, rounds: Sequence[Sequence[Member]], params: MixtureParams, shrinks: bool = True
    ) -> "WeightedMembers":
        """With the mixture's weights, shrunk halfway to equal ones within each round.

        The labels favour whichever learner best repeats their consistent mistakes, more than the truth would.
        """
        members = [member for each in rounds for member in each]
        weights: np.ndarray = params.weights[: len(members)].reshape(len(rounds), -1)
        if shrinks:
            weights = (weights + weights.sum(1, keepdims=True) / max(weights.shape[1], 1)) / 2
        weights = weights.ravel()
        kept = np.flatnonzero(weights > _MIN_WEIGHT * weights.sum())
        return cls([members[index] for index in kept], weights[kept], params.bias[:-1])

    def held_out_probs(self) -> np.ndarray:
        """[U, K]."""
        terms = zip(self.weights, self.members, strict=True)
        logits = self.bias + sum(weight * member.fit.held_out_logits for weight, member in terms)
        return softmax(logits.reshape(-1, len(self.bias)), axis=1)

    def model(self, input_shape: tuple[int, ...], thresholds: np.ndarray | None = None) -> Model:
        terms = [learner.term(fit) for learner, fit in self.members]
        module, variables = summed(zip(self.weights, terms, strict=True), self.bias)
        if thresholds is not None:
            variables["params"][THRESHOLDS] = thresholds.astype(np.float32)
        architecture = {"name": SUM, "settings": {"terms": module.terms}, "precision": "float32"}
        return Model(module, variables, input_shape, len(self.bias), architecture)

    def shares(self) -> list[dict[str, Any]]:
        return [
            {
                "model": learner.name,
                "penalty": fit.setting,
                "share": round(float(weight / self.weights.sum()), 3),
            }
            for (learner, fit), weight in zip(self.members, self.weights, strict=True)
        ]

    def in_words(self) -> str:
        shares: collections.Counter[str] = collections.Counter()
        for each in self.shares():
            shares[each["model"]] += each["share"]
        if not shares:
            return "the labels alone"
        heaviest, *others = (name for name, _ in shares.most_common())
        leader = _IN_WORDS.get(heaviest, heaviest)
        users_own = "".join(f", with {name}" for name in others if name not in _IN_WORDS)
        return f"a blend of {len(shares)} simple models, led by {leader}{users_own}" if others else leader
