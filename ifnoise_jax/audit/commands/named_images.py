"""A named set's images as the tables that a user would bring, so that an encoder reads them alike."""

import dataclasses
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from ...errors import InputError
from ..files.limits import MAX_IMAGES
from ..inputs.options import DataOptions
from .named_data import Trial


def _png(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "PNG", compress_level=0)
    return file.getvalue()


def _frame(images: Any, names: Sequence[str], **labels: np.ndarray) -> pd.DataFrame:
    columns = {title: np.asarray(names)[each] for title, each in labels.items()}
    return pd.DataFrame(
        {"image": [_png(images[np.array([row])][0]) for row in range(len(images))], **columns}
    )


def as_tables(trial: Trial, reading: DataOptions) -> tuple[pd.DataFrame, DataOptions]:
    """The training table, and how to read it and its test set."""
    dataset = trial.dataset
    noisy = trial.noisy
    if len(dataset.train_inputs) > MAX_IMAGES:
        raise InputError(f"{dataset.name} is past an encoder's limit of {MAX_IMAGES:,} images")
    if (first := dataset.train_inputs[np.zeros(1, int)]).ndim != 4 or first.dtype != np.uint8:
        raise InputError(f"--encoder needs pictures, and {dataset.name} holds plain numbers")
    names = dataset.class_names
    truth = {"truth": noisy.true_labels} if dataset.clean else {}
    test = _frame(dataset.test_inputs, names, label=dataset.test_labels) if len(dataset.test_labels) else None
    return _frame(dataset.train_inputs, names, label=noisy.labels, **truth), dataclasses.replace(
        reading, label=["label"], truth="truth" if truth else None, test=test, as_classes=True
    )
