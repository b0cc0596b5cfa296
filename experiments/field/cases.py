"""A real set as `audit_labels` takes it, with the truth to score by."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from ifnoise_jax.datasets import load_dataset
from ifnoise_jax.datasets.human_labels import human_labels

from .part_tables import TAG_SETS, TOKEN_SETS
from .sets import load_set

_DEVELOPMENT_SHARE = 0.8
_PHOTOS = 1000  # to train on, and as many to score
_PHOTO_PIXELS = 112


class Case(NamedTuple):
    rows: pd.DataFrame  # with an id and the truth, as a reviewer would type it
    test: pd.DataFrame
    flags: dict[str, Any]


def read_sentences(path: Path) -> pd.DataFrame:
    blocks = (block.strip("\n") for block in path.read_text("utf-8").split("\n\n"))
    columns = (
        [*zip(*(line.split("\t") for line in block.split("\n")), strict=True)] for block in blocks if block
    )
    found = [(list(words), " ".join(tags[0]), " ".join(tags[-1])) for words, *tags in columns]
    return pd.DataFrame(found, columns=["tokens", "label", "truth"]).assign(id=range(1, len(found) + 1))


def case_of(folder: Path, name: str, is_development: bool) -> Case:
    """In development, the last of the training rows stand in for the test set."""
    if name in TAG_SETS:
        folder, flags = folder / "tags/relations", {"task": "tags"}
        rows, test = (
            pd.read_csv(folder / f"{each}.csv", keep_default_na=False) for each in ("train", "test")
        )
        rows = rows.assign(label=rows["truth" if name == "truth" else "noisy"]).drop(columns="noisy")
    else:
        folder, flags = folder / "tokens" / ("workers" if name == "workers" else ""), {"task": "tokens"}
        rows = read_sentences(folder / f"{ {'workers': 'train', 'true': 'crowd'}.get(name, name) }.conll")
        rows, test = (
            rows.assign(label=rows["truth"]) if name == "true" else rows,
            read_sentences(folder / "test.conll"),
        )
    if is_development:
        rows, test = rows[: (cut := int(_DEVELOPMENT_SHARE * len(rows)))], rows[cut:]
    votes = {"votes": folder / "votes.csv", "annotator": "annotator"} if name in ("votes", "workers") else {}
    return Case(rows, test, flags | votes)


def scored_case(folder: Path, name: str, seed: int, is_development: bool) -> Case:
    """Of any task. In development, or with no test file, a fifth of the training rows is scored."""
    if name in (*TAG_SETS, *TOKEN_SETS):
        return case_of(folder, name, is_development)
    data = load_set(folder / "field" / name)
    if is_development or not len(data.test_rows):
        data = data.part(int(_DEVELOPMENT_SHARE * len(data.rows)), np.random.default_rng(seed))
    rows = data.rows.assign(truth=data.truth.to_numpy())
    test = data.test_rows.assign(truth=data.test_truth)
    return Case(rows, test, {"votes": data.votes, "annotator": "annotator"})


def photo_case(folder: Path, scratch: Path, is_development: bool) -> Case:
    """The first of CIFAR-10's images, as files in `scratch`, with CIFAR-10N's worst labels."""
    data = load_dataset("cifar10", folder)
    names = np.array(data.class_names)

    def table(part: str, images: np.ndarray, truth: np.ndarray) -> pd.DataFrame:
        paths = [str(scratch / f"{part}{number}.png") for number in range(_PHOTOS)]
        for path, pixels in zip(paths, images, strict=False):
            Image.fromarray(pixels).save(path)
        return pd.DataFrame({"id": range(_PHOTOS), "image": paths, "truth": names[truth[:_PHOTOS]]})

    rows = table("train", data.train_inputs, data.train_labels)
    rows["label"] = names[human_labels(data, "worst", folder)[:_PHOTOS]]
    if is_development:
        test = table("test", data.train_inputs[_PHOTOS:], data.train_labels[_PHOTOS:])
    else:
        test = table("test", data.test_inputs, data.test_labels)
    return Case(rows, test, {"image_size": _PHOTO_PIXELS})


def score_of(metrics: dict[str, Any]) -> float:
    """The accuracy, or the entity F1, in percent."""
    return round(100 * metrics["test_f1" if "test_f1" in metrics else "test_accuracy"], 2)
