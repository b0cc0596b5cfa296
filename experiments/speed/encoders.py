"""Encoding and fine-tuning with the default encoders, beside PyTorch and ONNX Runtime on the same cores."""

import argparse
import functools
import os
import tempfile
import timeit
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ifnoise_jax.audit.encoders.choosing import ENGLISH
from ifnoise_jax.audit.encoders.image_features import embed
from ifnoise_jax.audit.encoders.sentences import SentenceEncoder
from ifnoise_jax.audit.finetuning.budget import Reading
from ifnoise_jax.audit.finetuning.fitting import Lesson, fitted
from ifnoise_jax.audit.finetuning.texts import TextBackbone
from ifnoise_jax.audit.inputs.previews import Previews
from ifnoise_jax.audit.tasks.classes.task import ClassTask
from ifnoise_jax.models.hub import DINOV2, Pretrained
from ifnoise_jax.models.pretrained import IMAGENET_SCALING
from ifnoise_jax.runtime.hardware import multiplies_in_bfloat16
from ifnoise_jax.runtime.process import tune_process

from ..papers.tables import markdown_table
from ..store import add_figures, load_figures

_BATCH = 32
_ROUNDS = 3
_CORES = len(os.sched_getaffinity(0))
_PEERS = ("PyTorch", "PyTorch, bfloat16", "ONNX Runtime", "ONNX Runtime, int8")

Batch = dict[str, np.ndarray]


def _quickest(sides: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
    """Each side's least seconds. They take turns, so that a slow spell of the machine falls on all."""
    rounds = [{side: timeit.timeit(work, number=1) for side, work in sides.items()} for _ in range(_ROUNDS)]
    return {side: round(min(each[side] for each in rounds), 2) for side in sides}


def _peers(name: str, sample: Batch, folder: Path) -> dict[str, Callable[[Batch], np.ndarray]]:
    """Each gives a batch's last hidden states."""
    import onnxruntime
    import torch
    import transformers
    from onnxruntime.quantization import QuantType, quantize_dynamic

    class States(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = transformers.AutoModel.from_pretrained(name).eval()

        def forward(self, *arrays: Any) -> Any:
            return self.model(**dict(zip(sample, arrays, strict=True))).last_hidden_state

    model = States().eval()

    def by_torch(batch: Batch, is_half: bool = False) -> np.ndarray:
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, is_half):
            return model(*map(torch.tensor, batch.values())).float().numpy()

    def by_onnx(path: Path) -> Callable[[Batch], np.ndarray]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = _CORES
        session = onnxruntime.InferenceSession(path, options)
        return lambda batch: session.run(None, batch)[0]

    axes = {key: {0: "rows", **({1: "tokens"} if each.ndim == 2 else {})} for key, each in sample.items()}
    full, small = folder / "full.onnx", folder / "int8.onnx"
    arrays = tuple(map(torch.tensor, sample.values()))
    torch.onnx.export(model, arrays, full, input_names=list(sample), dynamic_axes=axes, dynamo=False)
    quantize_dynamic(full, small, op_types_to_quantize=["MatMul"], weight_type=QuantType.QInt8)
    half = {_PEERS[1]: lambda batch: by_torch(batch, True)} if multiplies_in_bfloat16() else {}
    return {_PEERS[0]: by_torch, **half, _PEERS[2]: by_onnx(full), _PEERS[3]: by_onnx(small)}


def _race(
    ours: Callable[[], Any], name: str, batches: Sequence[Batch], pooled: Callable[..., np.ndarray]
) -> dict[str, Any]:
    """Each side's seconds, and its least cosine with PyTorch's features. Ours include loading the model."""

    def features(states: Callable[[Batch], np.ndarray]) -> np.ndarray:
        return np.vstack([pooled(states(each), each) for each in batches])

    with tempfile.TemporaryDirectory() as scratch:
        peers = _peers(name, batches[0], Path(scratch))
    sides = {"ours": ours} | {peer: functools.partial(features, states) for peer, states in peers.items()}
    found = {side: work() for side, work in sides.items()}
    units = {side: each / np.linalg.norm(each, axis=1, keepdims=True) for side, each in found.items()}
    return {
        "seconds": _quickest(sides),
        "cosine": {
            side: round(float((each * units[_PEERS[0]]).sum(1).min()), 5) for side, each in units.items()
        },
    }


def _padded(ids: Sequence[list[int]], size: int) -> list[Batch]:
    batches = []
    for start in range(0, len(ids), size):
        part = pd.DataFrame(ids[start : start + size]).to_numpy(float)
        batches.append(
            {"input_ids": np.nan_to_num(part).astype(np.int64), "attention_mask": 1 * ~np.isnan(part)}
        )
    return batches


def text_encoding(texts: Sequence[str]) -> dict[str, Any]:
    """The peers get their batches sorted by length."""
    encoder = SentenceEncoder(Pretrained.find(ENGLISH))
    ids = sorted((each.ids for each in encoder.tokenizer.encode_batch(texts)), key=len)

    def ours() -> np.ndarray:
        parts = encoder.computed(ids, lambda text, states: states.mean(0), False, [*range(len(ids))])
        by_text = {text: each for part in parts for text, each in zip(*part, strict=True)}
        return np.array([by_text[text] for text in range(len(ids))])

    return _race(
        ours,
        ENGLISH,
        _padded(ids, _BATCH),
        lambda states, batch: np.einsum("btw,bt->bw", states, batch["attention_mask"]),
    )


def image_encoding(count: int) -> dict[str, Any]:
    pixels = (
        np.random.default_rng(0).integers(0, 256, (count, 14, 14, 3), np.uint8).repeat(16, 1).repeat(16, 2)
    )
    scaled = ((pixels - IMAGENET_SCALING["mean"]) / IMAGENET_SCALING["deviation"]).astype(np.float32)
    batches = [{"pixel_values": each.transpose(0, 3, 1, 2)} for each in np.split(scaled, count // 4)]

    def ours() -> np.ndarray:
        unseen = [os.urandom(16) for _ in pixels]  # so that none is in the cache
        return np.array(embed(Pretrained.find(DINOV2), 224, None, unseen, pixels.__getitem__))

    return _race(ours, DINOV2, batches, lambda states, batch: states[:, 0])


def fine_tuning(texts: Sequence[str]) -> dict[str, Any]:
    """One epoch, with as many texts a step on each side. Neither trains the embeddings."""
    import torch
    import transformers

    task = ClassTask(["a", "b"], len(texts))
    backbone = TextBackbone(Reading(Pretrained.find(ENGLISH), ["text"], 64), task)
    sequences = backbone.read(task, Previews(texts, {"text": texts}))
    labels = np.arange(len(texts)) % 2
    lesson = Lesson.of(np.random.default_rng(0), sequences, np.arange(len(texts)), 1, np.eye(2)[labels])

    def ours(lesson: Lesson = lesson) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            fitted(backbone, backbone.first_params(), sequences, lesson, Path(scratch), lambda steps: None)

    model = transformers.AutoModelForSequenceClassification.from_pretrained(ENGLISH).train()
    model.base_model.embeddings.requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5, fused=True)
    size = round(len(texts) / lesson.steps)
    batches = _padded(sorted((each.ids for each in backbone.tokenizer.encode_batch(texts)), key=len), size)

    def theirs(is_half: bool) -> None:
        for batch in batches:
            arrays = {name: torch.tensor(each) for name, each in batch.items()}
            with torch.autocast("cpu", torch.bfloat16, is_half):
                loss = model(**arrays, labels=torch.tensor(labels[: len(batch["input_ids"])])).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    sides = {"ours": ours, _PEERS[0]: lambda: theirs(False)}
    sides |= {_PEERS[1]: lambda: theirs(True)} if multiplies_in_bfloat16() else {}
    seconds = _quickest(sides | {"one step": lambda: ours(lesson._replace(lines=lesson.lines[:1]))})
    a_step = (seconds["ours"] - seconds.pop("one step")) / (lesson.steps - 1)
    return {"seconds": seconds, "steps alone": round(a_step * lesson.steps, 2)}


def encoder_table() -> str:
    stored = load_figures("encoders")
    for name, each in list(stored.items()):
        if alone := each.get("steps alone"):
            stored[f"{name}, the steps alone"] = each | {"seconds": each["seconds"] | {"ours": alone}}
    peers = [peer for peer in _PEERS if any(peer in each["seconds"] for each in stored.values())]

    def cell(figures: dict[str, Any], side: str) -> str:
        if side not in (seconds := figures["seconds"]):
            return ""
        cosine = figures.get("cosine", {}).get(side, 1)
        timing = f"{seconds[side]:.1f} s" if side == "ours" else f"{seconds[side] / seconds['ours']:.2f}"
        return timing + (f", cosine {cosine:.3f}" if cosine < 0.9999 else "")

    rows = (
        [name, *(cell(each, side) for side in ("ours", *peers)), each["hardware"]]
        for name, each in stored.items()
    )
    return markdown_table(["", "Ours", *peers, "Machine"], rows)


def main() -> None:
    import torch

    parser = argparse.ArgumentParser("python -m experiments.speed.encoders", description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="holds field/")
    parser.add_argument("--only", default="", help="a word of the parts to run")
    arguments = parser.parse_args()
    tune_process()
    warnings.simplefilter("ignore")
    torch.set_num_threads(_CORES)
    short = pd.read_csv(arguments.data_dir / "field/trec/train.csv")["text"].tolist()
    news = pd.read_csv(arguments.data_dir / "field/news/train.csv")["text"].tolist()
    long = [" ".join(short[start : start + 8 + start % 12]) for start in range(300)]
    parts: dict[str, Callable[[], dict[str, Any]]] = {
        "Encode 3,000 short texts": lambda: text_encoding(short[:3000]),
        "Encode 300 long texts": lambda: text_encoding(long),
        "Encode 3,000 news items": lambda: text_encoding(news[:3000]),
        "Encode 64 images": lambda: image_encoding(64),
        "Fine-tune on 1,500 short texts": lambda: fine_tuning(short[:1500]),
    }
    for name in (name for name in parts if arguments.only in name):
        add_figures("encoders", name, parts[name]())


if __name__ == "__main__":
    main()
