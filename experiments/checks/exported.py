"""Checks that `transformers`' pipelines give an exported network's own predictions. Its head is random."""

import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import transformers
from PIL import Image
from scipy.special import expit, softmax
from sklearn.datasets import load_sample_images

from ifnoise_jax import audit_labels
from ifnoise_jax.audit.commands.predict import Predictor
from ifnoise_jax.audit.finetuning.budget import reading_for
from ifnoise_jax.audit.finetuning.catalogue import backbone_for
from ifnoise_jax.audit.store.state import load_state

from ..store import save_figures

TOLERANCE = 2e-3
_ROWS = 60
_WORDS = [
    "my",
    "parcel",
    "is",
    "late",
    "and",
    "the",
    "invoice",
    "for",
    "Oslo",
    "shows",
    "an",
    "unrecognisable",
    "refund",
    "error",
]


def _texts(seed: int) -> list[str]:
    generator = np.random.default_rng(seed)
    return [" ".join(generator.choice(_WORDS, generator.integers(5, 15))) for _ in range(_ROWS)]


def _exported(folder: Path, kind: str, data: Any, **flags: Any) -> tuple[np.ndarray, Any]:
    """The network's outputs, as its folder names them, and the pipeline that reads the folder."""
    run = audit_labels(data, out=folder / "run", **flags)
    state = load_state(run.folder)
    reading = reading_for(state.task, Predictor(run.folder).preprocessing, state.previews)
    assert reading
    backbone = backbone_for(reading, state.task)
    params = backbone.first_params()
    params["head"] = {
        name: np.random.default_rng(0).normal(0, 0.05, each.shape) for name, each in params["head"].items()
    }
    backbone.export(params, folder)
    head = state.task.hub_head()
    outputs = backbone.logits(params, backbone.read(state.task, state.previews)) @ head.mixing + head.offset
    return outputs, transformers.pipeline(kind, str(folder))  # type: ignore[call-overload]


def _scores(pipeline: Any, inputs: list[Any], **options: Any) -> np.ndarray:
    names = pipeline.model.config.id2label.values()
    found = (
        {each["label"]: each["score"] for each in row}
        for row in pipeline(inputs, top_k=len(names), **options)
    )
    return np.array([[row[name] for name in names] for row in found])


def _text_gap(
    folder: Path, labels: list[Any], link: Callable[..., np.ndarray], has_two: bool = False, **flags: Any
) -> float:
    first = [f"{text} {text}" for text in _texts(0)]
    table = pd.DataFrame(
        {"text": first, "label": labels * (_ROWS // 3), **({"other": _texts(1)} if has_two else {})}
    )
    outputs, pipeline = _exported(folder, "text-classification", table, label="label", **flags)
    inputs = [{"text": one, "text_pair": other} for one, other in zip(first, _texts(1), strict=True)]
    return np.abs(link(outputs) - _scores(pipeline, inputs if has_two else first, truncation=True)).max()


def _term_gap(folder: Path) -> float:
    """The inputs are formed as the export says."""
    terms = [(_WORDS[row % 5], _WORDS[5 + row % 4]) for row in range(_ROWS)]
    rows = [
        (f"{one} was seen {row} times beside {other}", one, other) for row, (one, other) in enumerate(terms)
    ]
    table = pd.DataFrame(rows, columns=["text", "cause", "effect"]).assign(label=[*"abc"] * (_ROWS // 3))
    outputs, pipeline = _exported(folder, "text-classification", table, label="label")
    inputs = [
        {"text": f"[ {one} ] was seen {row} times beside {{ {other} }}", "text_pair": f"{one} ; {other}"}
        for row, (one, other) in enumerate(terms)
    ]
    return np.abs(softmax(outputs, 1) - _scores(pipeline, inputs)).max()


def _token_gap(folder: Path) -> float:
    """A word's tag is that of its first token."""
    texts = _texts(0)
    tags = [["B-LOC" if word == "Oslo" else "O" for word in text.split()] for text in texts]
    table = pd.DataFrame({"tokens": [*map(str.split, texts)], "tags": tags})
    outputs, pipeline = _exported(folder, "token-classification", table, label="tags", task="tokens")
    tokens = [
        token
        for row in pipeline(texts, ignore_labels=[])
        for token in row
        if not token["word"].startswith("##")
    ]
    places = [pipeline.model.config.label2id[token["entity"]] for token in tokens]
    return np.abs(
        softmax(outputs, 1)[np.arange(len(tokens)), places] - [token["score"] for token in tokens]
    ).max()


def _image_gap(folder: Path) -> float:
    paths = [str(folder / f"{number}.png") for number in range(24)]
    for number, path in enumerate(paths):
        Image.fromarray(load_sample_images().images[number % 2][:112, 20 * number :][:, :112]).save(path)
    table = pd.DataFrame({"image": paths, "label": ["temple", "flower"] * 12})
    outputs, pipeline = _exported(folder, "image-classification", table, label="label", image_size=112)
    return np.abs(softmax(outputs, 1) - _scores(pipeline, paths)).max()


def _by_row(logits: np.ndarray) -> np.ndarray:
    return softmax(logits, 1)


CHECKS: dict[str, Callable[[Path], float]] = {
    "texts": lambda folder: _text_gap(folder, [*"abc"], _by_row),
    "pairs of texts": lambda folder: _text_gap(folder, [*"abc"], _by_row, has_two=True),
    "texts with terms": _term_gap,
    "tags": lambda folder: _text_gap(folder, ["a|b", "b", "c"], expit, task="tags"),
    "ratings": lambda folder: _text_gap(folder, [1, 2, 4], np.asarray, task="ratings"),
    "tokens": _token_gap,
    "images": _image_gap,
    "texts, MPNet": lambda folder: _text_gap(
        folder, [*"abc"], _by_row, encoder="sentence-transformers/all-mpnet-base-v2"
    ),
}


def main() -> int:
    warnings.simplefilter("ignore")
    gaps = {}
    for name, check in CHECKS.items():
        with tempfile.TemporaryDirectory() as folder:
            gaps[name] = float(check(Path(folder)))
        print(name, gaps[name], flush=True)
    save_figures("exported", gaps)
    return int(max(gaps.values()) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
