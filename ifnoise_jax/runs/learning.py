"""Learning from own data, by `auto` or by a named method. Either way each row is judged out of fold."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm import tqdm

from ..api import Result, train
from ..audit.ranking import beliefs_from_probabilities
from ..auto.fitting import Beliefs, fit_auto
from ..auto.folds import NUM_FOLDS, make_folds
from ..model import Model
from ..validation import BLANK, as_key
from .named import training_metrics
from .request import Request


class Learnt(NamedTuple):
    model: Model
    beliefs: Beliefs
    metrics: dict[str, Any]
    config: dict[str, Any]
    network: Result | None = None


def learn(
    request: Request,
    settings: dict[str, Any],
    inputs: np.ndarray,
    votes: np.ndarray,
    num_classes: int,
    verified: np.ndarray,
    checkpoints: Path,
) -> Learnt:
    if request.method == "auto":
        with tqdm(bar_format="{desc} [{elapsed}]", leave=False, disable=None) as status:
            fit = fit_auto(
                request.seed, inputs, votes, num_classes, verified, announce=status.set_description_str
            )
        return Learnt(
            fit.model, fit.beliefs, {"choice": fit.choice, "auto": fit.details, "device_count": 1}, {}
        )

    def train_without(held_out: np.ndarray, number: int) -> Result:
        return train(
            jax.random.fold_in(as_key(request.seed), number),
            inputs,
            np.where(held_out[:, None], BLANK, votes),
            request.method,
            request.model,
            num_classes=num_classes,
            checkpoint_dir=checkpoints / f"fit{number}",
            progress=True,
            **settings,
        )

    folds = make_folds(inputs, votes, verified, request.seed)
    probabilities = np.full((len(inputs), num_classes), 1 / num_classes, np.float32)
    for number in range(NUM_FOLDS):
        held_out = folds.fold[folds.place] == number
        if held_out.any():
            probabilities[held_out] = train_without(held_out, number).model.predict_proba(inputs[held_out])
    result = train_without(np.zeros(len(inputs), bool), NUM_FOLDS)
    beliefs = beliefs_from_probabilities(request.seed, probabilities, votes, verified)
    metrics = {
        "choice": f"{request.method} with {request.model}, as asked",
        **training_metrics(result),
        "transition_source": "out of fold",
    }
    return Learnt(result.model, beliefs, metrics, {"all_settings": result.settings}, result)
