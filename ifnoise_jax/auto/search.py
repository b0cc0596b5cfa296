"""The search itself. docs/own-data.md gives its steps and the reasons for them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from ..calibration import Calibration, calibrate
from ..core.simplex import TINY
from ..protocol import Labels
from .evenness import evidence_for_even_noise
from .heads import Fit, Head
from .views import kernel_view, linear_view, scalings

# In nats of out-of-fold likelihood. Chance alone gains three about once in twenty times.
SIGNAL_EVIDENCE, NOISE_EVIDENCE = 3.0, 2.5
_COUNTING_ROUNDS, _SETTLED = 8, 0.01
_MAX_LANDMARKS, _MIN_LANDMARKS, _KERNEL_BUDGET, _SMALL = 1024, 128, 6e8, 2e5
_MEMBER_SLOTS = 6
_ROWS_FOR_GAUSSIAN, _ROWS_FOR_CLUSTERS, _CLUSTER_ROUNDS = 20_000, 5000, 3
# A row's entropy penalty. Few rows need more of it, to outweigh the priors that favour T = I.
_SHARPENING, _MOST_SHARPENING, _SHARPENING_IN_ALL = 0.04, 0.15, 36.0
_FEW_ROWS = 900  # up to here the penalty is above its floor
_NEAR_TIE = 0.015  # nats a row
_SHARPNESS_CREDIT = 5.0  # nats for each nat of mean entropy that the correction removes

Member = tuple[Head, Fit]


class Correction(NamedTuple):
    """The fits under one frozen T."""

    heads: list[Member]
    gaussian: list[Member]  # empty where it would cost too much
    blend: Calibration


class Classifier(NamedTuple):
    """Its logits are sum_m weights[m] members[m] + bias."""

    members: list[Member]
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, members: list[Member], blend: Calibration) -> "Classifier":
        return cls(members, blend.weights[: len(members)], blend.bias)

    def spread(self) -> float:
        logits = np.tensordot(self.weights, [fit.held_out_logits for _, fit in self.members], 1) + self.bias
        return float(np.sqrt(logits.var(1).mean()))


class Outcome(NamedTuple):
    scaling_name: str
    scaling: dict[str, np.ndarray]
    classifier: Classifier
    calibration: Calibration  # from which the labels are judged
    signal: float  # nats gained over predicting the classes' shares
    noise: float  # nats gained by allowing for wrong labels


def label_likelihood(matrix: np.ndarray, votes: Labels, trusted: np.ndarray) -> np.ndarray:
    """[N, K]: P(the row's labels | true class), over its largest. Annotators count as independent."""
    log_columns, log_exact = (
        np.log(np.maximum(each.T, 1e-6), dtype=np.float32) for each in (matrix, np.eye(len(matrix)))
    )
    total = np.zeros((len(trusted), len(matrix)), np.float32)
    for classes, counts in zip(np.asarray(votes.classes).T, np.asarray(votes.shares).T, strict=True):
        total += counts[:, None] * np.where(trusted[:, None], log_exact[classes], log_columns[classes])
    return np.maximum(np.exp(total - total.max(1, keepdims=True)), 1e-6)


def _label_counts(predicted: np.ndarray, votes: Labels, trusted: np.ndarray, size: int) -> np.ndarray:
    counts = np.zeros((size, size))
    np.add.at(
        counts, (predicted[:, None], np.asarray(votes.classes)), np.asarray(votes.shares) * ~trusted[:, None]
    )
    return counts


def counted_matrix(predicted: np.ndarray, votes: Labels, trusted: np.ndarray, size: int) -> np.ndarray:
    """The labels given to each predicted class. A rarely predicted class leans on the average class."""
    counts = _label_counts(predicted, votes, trusted, size)
    rate = min(1 - (np.trace(counts) + 1) / (counts.sum() + 1), 0.9 - 1 / size)
    counts += max(2, size / 4) * np.where(np.eye(size, dtype=bool), 1 - rate, rate / (size - 1))
    return counts / counts.sum(1, keepdims=True)


class Search:
    """`given_logits` [N, K] are out-of-sample predictions from elsewhere, which join every blend."""

    def __init__(
        self,
        votes: Labels,
        trusted: np.ndarray,
        fold: np.ndarray,
        num_classes: int,
        given_logits: np.ndarray | None,
        announce: Callable[[str], object],
    ) -> None:
        self.votes, self.trusted, self.fold, self.num_classes = votes, trusted, fold, num_classes
        self.given, self.announce = [] if given_logits is None else [given_logits], announce
        self.as_given = label_likelihood(np.eye(num_classes), votes, trusted)

    def run(self, features: np.ndarray) -> Outcome:
        self.announce("fitting without correction")
        name, scaling, plain = self._plain_members(features)
        believing = self._calibrate(plain, noisy=False)
        signal = self._gain_over_shares(believing)
        if signal < SIGNAL_EVIDENCE:
            return Outcome(name, scaling, Classifier.of(plain, believing), believing, signal, 0.0)
        self.announce("counting the noise")
        corrected, gaussian, doubting = self._best_correction(plain, believing)
        self.announce("weighing the correction")
        corrected += self._tune(corrected, doubting.matrix) + gaussian
        doubting = self._calibrate(corrected, noisy=True)
        rival = max(believing.log_likelihood, self._calibrate(corrected, noisy=False).log_likelihood)
        # On few rows, wrong labels and a blurred model fit about equally well; sharp classes are likelier.
        sharper = (entr(believing.probs) - entr(doubting.probs)).sum(1).mean()
        noise = doubting.log_likelihood - rival + _SHARPNESS_CREDIT * float(sharper)
        if noise < NOISE_EVIDENCE:
            return Outcome(name, scaling, Classifier.of(plain, believing), believing, signal, noise)
        return Outcome(name, scaling, self._classifier(plain, corrected, doubting), doubting, signal, noise)

    def _classifier(self, plain: list[Member], corrected: list[Member], doubting: Calibration) -> Classifier:
        """On few rows T is uncertain, and its errors move the boundaries. So the classifier hedges."""
        if len(self.fold) > _FEW_ROWS or self.given:
            return Classifier.of(corrected, doubting)
        members = corrected + plain
        mild = Classifier.of(members, self._calibrate(members, noisy=True, sharpening=_SHARPENING))
        counts = _label_counts(doubting.probs.argmax(1), self.votes, self.trusted, self.num_classes)
        if evidence_for_even_noise(counts) <= 0:
            return mild
        blurred = Classifier.of(members, self._calibrate(members, noisy=False))
        scale = mild.spread() / blurred.spread()
        return Classifier(
            members, (mild.weights + scale * blurred.weights) / 2, (mild.bias + scale * blurred.bias) / 2
        )

    def _plain_members(self, features: np.ndarray) -> tuple[str, dict[str, np.ndarray], list[Member]]:
        """The best linear head and the best kernel head, each with its best penalty."""
        options, linear, start = scalings(features), {}, None
        for name, scaling in options.items():
            head = Head(linear_view((features - scaling["mean"]) / scaling["deviation"]), self.fold)
            linear[name] = head, head.tune(self.as_given, start)
            start = linear[name][1]._replace(weights=0 * linear[name][1].weights)
        name = min(linear, key=lambda name: linear[name][1].loss)
        scaling, cost = options[name], len(features) * self.num_classes
        num_landmarks = min(_MAX_LANDMARKS, int(_KERNEL_BUDGET / cost))
        if num_landmarks < _MIN_LANDMARKS:
            return name, scaling, [linear[name]]
        scaled, kernels = (features - scaling["mean"]) / scaling["deviation"], []
        for narrowing in (0.5, 2.0) if cost <= _SMALL else (0.5,):
            head = Head(kernel_view(scaled, num_landmarks, narrowing), self.fold)
            kernels.append((head, head.tune(self.as_given)))
        return name, scaling, [linear[name], min(kernels, key=lambda member: member[1].loss)]

    def _gain_over_shares(self, calibration: Calibration) -> float:
        shares = (self.as_given * (np.asarray(self.votes.weight) > 0)[:, None]).sum(0)
        by_model, by_shares = (
            (calibration.probs * self.as_given).sum(1),
            self.as_given @ (shares / shares.sum()),
        )
        # The blend has fitted a weight for each member to these same rows.
        return float(np.log(by_model / by_shares).sum()) - len(calibration.weights) / 2

    def _best_correction(self, plain: list[Member], believing: Calibration) -> Correction:
        """Counts from the plain fits and, on few rows, from clusters, which win a near-tie."""
        usual = self._corrected(plain, self._sharp_matrix(plain, believing.probs.argmax(1), np.zeros(1)))
        if len(self.fold) > _ROWS_FOR_CLUSTERS:
            return usual
        clusters = self._cluster_logits(plain[0][0])
        clustered = self._corrected(plain, self._sharp_matrix(plain, clusters.argmax(1), clusters))
        lead = self._hard_likelihood(usual.blend) - self._hard_likelihood(clustered.blend)
        return usual if lead > _NEAR_TIE * len(self.fold) else clustered

    def _counted(self, predicted: np.ndarray) -> np.ndarray:
        return counted_matrix(predicted, self.votes, self.trusted, self.num_classes)

    def _likelihood(self, matrix: np.ndarray) -> np.ndarray:
        return label_likelihood(matrix, self.votes, self.trusted)

    def _hard_likelihood(self, blend: Calibration) -> float:
        """The labels' log-likelihood, were the blend's predictions the true classes."""
        predicted = blend.probs.argmax(1)
        chances = self._counted(predicted)[predicted[:, None], np.asarray(self.votes.classes)]
        return float(np.sum(np.asarray(self.votes.shares) * np.log(chances + TINY)))

    def _cluster_logits(self, linear: Head) -> np.ndarray:
        """Clusters keep apart two classes that are often given each other's labels; a softmax merges them."""
        matrix = (np.eye(self.num_classes) + 1 / self.num_classes) / 2
        for _ in range(_CLUSTER_ROUNDS):
            logits = linear.fit_gaussian(self._likelihood(matrix)).held_out_logits
            matrix = self._counted(logits.argmax(1))
        return logits

    def _sharp_matrix(self, plain: list[Member], predicted: np.ndarray, added: np.ndarray) -> np.ndarray:
        """Counts hard predictions, refits under that T, and repeats. Likelihood would settle for T = I.

        The `added` logits join each round's.
        """
        head, fit = min(plain, key=lambda member: member[1].loss)
        matrix = self._counted(predicted)
        for _ in range(_COUNTING_ROUNDS):
            fit, before = head.fit(self._likelihood(matrix), fit.penalty, fit), matrix
            matrix = self._counted((fit.held_out_logits + added).argmax(1))
            if np.abs(matrix - before).sum() / (2 * self.num_classes) < _SETTLED:
                break
        return matrix

    def _corrected(self, plain: list[Member], matrix: np.ndarray) -> Correction:
        tuned, linear = self._tune(plain, matrix), plain[0][0]
        affordable = len(self.fold) <= _ROWS_FOR_GAUSSIAN
        gaussian = [(linear, linear.fit_gaussian(self._likelihood(matrix)))] if affordable else []
        return Correction(tuned, gaussian, self._calibrate(tuned + gaussian, noisy=True))

    def _tune(self, members: list[Member], matrix: np.ndarray) -> list[Member]:
        likelihood = self._likelihood(matrix)
        return [(head, head.tune(likelihood, fit)) for head, fit in members]

    def _calibrate(self, members: list[Member], noisy: bool, sharpening: float = 0.0) -> Calibration:
        logits = [fit.held_out_logits for _, fit in members] + self.given
        sharpening = sharpening or max(
            _SHARPENING, min(_SHARPENING_IN_ALL / len(self.fold), _MOST_SHARPENING)
        )
        return calibrate(logits, self.votes, self.trusted | (not noisy), _MEMBER_SLOTS, sharpening)
