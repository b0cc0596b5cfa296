"""`auto` as a scikit-learn estimator."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from ..errors import InputError
from ..rows.features import Features
from ..rows.labels import BLANK, Votes
from .auto.recipe import fit_auto, offers_for
from .data.labelled import Labelled
from .encoders.interface import Encoding
from .encoders.preprocessing import Preprocessing, fit_preprocessing, nothing_to_learn
from .files.frames import sheet_of_frame
from .files.sheets import cell_text
from .files.values import Conventions
from .inference.label_issues import NO_SIGNAL, judge
from .inference.support import with_support
from .inputs.grouping import numbered_groups
from .learners.estimator import EstimatorLearner
from .store.pickled import attributes_of, plain_state
from .tasks.classes.task import ClassTask

_SPARSE_WIDTH = 512


def _is_mixed_frame(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) and not all(map(pd.api.types.is_numeric_dtype, X.dtypes))


def _without_blanks(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which labels are blank, and the others. NumPy would turn a gap among names into the name "nan"."""
    has_gaps = isinstance(y, list | tuple | pd.Series | pd.api.extensions.ExtensionArray) and np.any(
        pd.isna(np.array(y, object))
    )
    labels = column_or_1d(np.array(y, object) if has_gaps else y, warn=True)
    blank = pd.isna(labels) & (labels.dtype == object)
    return blank, pd.Series(labels[~blank]).infer_objects().to_numpy() if blank.any() else labels


def _weights(given: Any, num_rows: int) -> np.ndarray | None:
    if given is None:
        return None
    weights = np.asarray(given, np.float32)
    if weights.shape != (num_rows,) or not (np.isfinite(weights).all() and weights.min() >= 0):
        raise InputError(f"sample_weight must be {num_rows} numbers of at least 0")
    if not weights.any():
        raise InputError("every sample_weight is zero; at least one must be a non-zero number")
    return weights / weights[weights > 0].mean()


class NoiseRobustClassifier(ClassifierMixin, BaseEstimator):
    """Learns through wrong labels, and says which they are. It chooses its own settings by cross-validation.

    `X` may be an array with NaN for gaps, a sparse matrix, or a data frame of numbers, categories, dates
    and text. A label of None or NA is a blank, as is NaN in a list or a series.

    Args:
        random_state: the seed of the folds.
        estimator: any scikit-learn classifier. It joins the blend, with the share that it earns out of fold.
        encoder: for a frame's text or images: a model's name or folder, or "none"; by default one that suits.

    Attributes:
        classes_: the labels, sorted.
        transition_matrix_: [i, j] is the suspected share of classes_[i] that is labelled classes_[j].
        label_error_probability_: for each training row, in order, the chance that its label is wrong.
            Their sum is no count of the wrong labels, since a consistent mistake looks like the truth.
        suggested_labels_: for each training row, its likeliest true class.
        choice_: what was chosen, and why.
    """

    __module__ = "ifnoise_jax"  # pickles name it there, wherever this file moves

    def __init__(
        self,
        random_state: int | np.random.RandomState | None = 0,
        *,
        estimator: Any = None,
        encoder: str | None = None,
    ) -> None:
        self.random_state = random_state
        self.estimator = estimator
        self.encoder = encoder

    def __getstate__(self) -> dict[str, Any]:
        return plain_state(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(attributes_of(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _numbers(self, X: Any, reset: bool) -> Any:
        if (
            not reset
            and isinstance(X, pd.DataFrame)
            and set(X) == set(getattr(self, "feature_names_in_", ()))
        ):
            X = X[self.feature_names_in_]
        finite = True if sparse.issparse(X) else "allow-nan"
        return validate_data(
            self, X, reset=reset, accept_sparse="csr", dtype=np.float32, ensure_all_finite=finite
        )

    def _fit_features(self, X: Any) -> Features:
        self.encoder_: Any
        if _is_mixed_frame(X):
            validate_data(self, X, skip_check_array=True)
            sheet, notes = sheet_of_frame(X, "X"), []  # type: ignore[var-annotated]
            self.encoder_ = fit_preprocessing(
                sheet, (), Encoding(models=[self.encoder] if self.encoder else []), notes
            )
            if not self.encoder_.used:
                raise nothing_to_learn(sheet, self.encoder_)
            for note in notes:
                warnings.warn(note, stacklevel=3)
        else:
            values = self._numbers(X, reset=True)
            if sparse.issparse(values) and values.shape[1] > _SPARSE_WIDTH:
                self.encoder_ = TruncatedSVD(min(_SPARSE_WIDTH, values.shape[0]), random_state=0).fit(values)
            else:
                self.encoder_ = SimpleImputer(add_indicator=True, keep_empty_features=True).fit(values)
            self.encoder_.set_output(transform="default")
        return self._features(X)

    def _features(self, X: Any) -> Features:
        if isinstance(self.encoder_, Preprocessing):
            frame = (
                X
                if isinstance(X, pd.DataFrame)
                else pd.DataFrame(X, columns=getattr(self, "feature_names_in_", None))
            )
            return self.encoder_.apply(sheet_of_frame(frame, "X"), Conventions()).features
        values = self.encoder_.transform(self._numbers(X, reset=False))
        return Features(values.toarray() if sparse.issparse(values) else values)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "NoiseRobustClassifier":
        """Fits the model, and judges each label.

        Args:
            X: [N, D].
            y: [N] labels of any type.
            sample_weight: [N], what each row counts for in training. Every label is judged alike.
            groups: [N]. Rows with the same value, such as one patient's, are judged without each other.

        Returns:
            This classifier.
        """
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None")
        features = self._fit_features(X)
        blank, given = _without_blanks(y)
        check_consistent_length(features.dense, blank, groups)
        check_classification_targets(given)
        votes = np.full((len(blank), 1), BLANK, np.int32)
        self.classes_, votes[~blank, 0] = np.unique(given, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y holds {len(self.classes_)} class; there must be at least 2")
        seed = int(check_random_state(self.random_state).randint(2**31))
        together = (
            None
            if groups is None
            else numbered_groups([cell_text(each) for each in column_or_1d(groups)], "groups")
        )
        data = Labelled(
            features,
            Votes.from_columns(votes),
            len(self.classes_),
            None,
            together,
            _weights(sample_weight, len(blank)),
        )
        task = ClassTask([*map(str, self.classes_)], len(blank))
        task.require_affordable(features.dense.shape)
        offers = offers_for(task)
        if self.estimator is not None:
            offers["estimator"] = lambda training, *_: [EstimatorLearner(training, self.estimator)]
        fit = fit_auto(seed, task, data, offers)
        issues = judge(with_support(task, fit.beliefs, data.votes), votes[:, 0], task.num_classes)
        if not issues.has_signal:
            warnings.warn(NO_SIGNAL, stacklevel=2)
        self.model_ = fit.model
        self.choice_ = fit.choice
        self.transition_matrix_ = issues.transition_matrix
        self.label_error_probability_ = issues.error_probability
        self.suggested_labels_ = self.classes_[issues.suggested_label]
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label.

        Args:
            X: [N, D], like that of `fit`.
            y: [N] labels.
            sample_weight: [N], what each row counts for.

        Returns:
            A share, from 0 to 1.
        """
        blank, given = _without_blanks(y)
        predicted = self.predict(X)
        check_consistent_length(predicted, blank, sample_weight)
        weights = None if sample_weight is None else np.asarray(sample_weight)[~blank]
        return float(accuracy_score(given, predicted[~blank], sample_weight=weights))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each true class.

        Args:
            X: [N, D], like that of `fit`.

        Returns:
            [N, K], in the order of `classes_`.
        """
        check_is_fitted(self, "model_")
        return softmax(self.model_.logits(self._features(X)).astype(np.float64), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest true class.

        Args:
            X: [N, D], like that of `fit`.

        Returns:
            [N] values of `classes_`.
        """
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]
