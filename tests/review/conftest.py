"""Runs to review."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from experiments.papers.made_data import made_images
from ifnoise_jax import audit_labels
from tests.helpers import blobs, flipped, tickets
from tests.review.helpers import ATTACK


@pytest.fixture
def texts(tmp_path, no_fitting):
    table = pd.DataFrame(tickets(300))
    table["text"] += f" {ATTACK}"
    return audit_labels(
        table.assign(other=table["label"][::2]), ["label", "other"], out=tmp_path / "run"
    ).folder


@pytest.fixture
def photos(tmp_path, no_fitting):
    images, truth = made_images(360, 12, 16)
    for row, label in enumerate(flipped(truth.astype(int), 0.3)):
        (tmp_path / "photos" / f"kind {label:02}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[row]).save(tmp_path / "photos" / f"kind {label:02}" / f"{row}.png")
    return audit_labels(
        tmp_path / "photos", pixels=True, method="auto", image_size=8, out=tmp_path / "run"
    ).folder


@pytest.fixture
def hundred(tmp_path, no_fitting):
    features, truth = blobs(600, classes=100, width=12, gap=10)
    names = np.array(
        [
            f"{colour} {thing}"
            for colour in ["sky", "kiwi", "umber", "red", "tan", "ash", "jade", "plum", "rosé", "gold"]
            for thing in ["sock", "kite", "urn", "cup", "hat", "pen", "jar", "mat", "bag", "box"]
        ]
    )
    table = pd.DataFrame(features).assign(
        first=names[truth], second=names[flipped(truth)], third=names[truth]
    )
    return audit_labels(table, ["first", "second", "third"], out=tmp_path / "run").folder
