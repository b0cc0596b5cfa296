"""A fine-tuned network as a folder that `transformers` loads with its own classes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors.numpy import save_file

from ...models import dinov2
from ...models.bert import hub_layer
from ...models.hub import CONFIG, WEIGHTS, torch_tensors
from ...models.pretrained import IMAGENET_SCALING
from ...rows.arrays import PyTree
from .backbone import Backbone

if TYPE_CHECKING:
    from .texts import TextBackbone

_LARGE = 1e5
_SMALL = 1e-4
_BICUBIC = 3


def _write(folder: Path, tensors: Mapping[str, np.ndarray], files: Mapping[str, Any]) -> None:
    arrays = {name: np.ascontiguousarray(each, np.float32) for name, each in tensors.items()}
    save_file(arrays, folder / WEIGHTS, {"format": "pt"})
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")


def _head(backbone: Backbone, params: PyTree) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The last layer, and what config.json says of it."""
    head = backbone.task.hub_head()
    layer = {name: each @ head.mixing for name, each in params["head"].items()}
    layer["bias"] = layer["bias"] + head.offset
    names = {
        "id2label": dict(enumerate(head.names)),
        "label2id": {name: place for place, name in enumerate(head.names)},
    }
    return layer, names | {"problem_type": head.problem_type, "input_form": backbone.input_form()}


def _scaling(width: int, factor: float) -> dict[str, np.ndarray]:
    return {"kernel": factor * np.eye(width), "bias": np.zeros(width)}


def _averaging_layer(width: int, hidden: int) -> dict[str, Any]:
    """It gives each token the text's standardised mean, since BERT's classifier reads the first alone.

    Attention with no queries is even, and its large output drowns the token's own state.
    """
    norm = {"scale": np.ones(width), "bias": np.zeros(width)}
    return {
        "query": _scaling(width, 0),
        "key": _scaling(width, 0),
        "value": _scaling(width, 1),
        "mix": _scaling(width, _LARGE),
        "norm1": norm,
        "widen": {"kernel": np.zeros((width, hidden)), "bias": np.zeros(hidden)},
        "narrow": {"kernel": np.zeros((hidden, width)), "bias": np.zeros(width)},
        "norm2": norm,
    }


def _text_body(backbone: TextBackbone, trained: PyTree, layers: list[Any]) -> dict[str, np.ndarray]:
    is_mpnet = backbone.module.encoder.relative
    tables = backbone.embeddings
    tensors = torch_tensors("embeddings.LayerNorm", trained["norm"])
    tensors["embeddings.word_embeddings.weight"] = tables["words"]
    tensors["embeddings.position_embeddings.weight"] = np.pad(
        tables["positions"], ((2 * is_mpnet, 0), (0, 0))
    )
    if is_mpnet:
        tensors["encoder.relative_attention_bias.weight"] = trained["distances"]["embedding"]
    else:
        tensors["embeddings.token_type_embeddings.weight"] = tables["types"]
    for index, layer in enumerate(layers):
        tensors |= {
            f"encoder.layer.{index}.{name}": each for name, each in hub_layer(layer, is_mpnet).items()
        }
    return {f"{'mpnet' if is_mpnet else 'bert'}.{name}": each for name, each in tensors.items()}


def write_text_folder(folder: Path, backbone: TextBackbone, params: PyTree) -> None:
    """Every family but MPNet is a BERT by another name, and is written as one."""
    bert = backbone.module.encoder
    layers = [params["encoder"][f"layer{index}"] for index in range(bert.depth)]
    if backbone.module.standardizes:
        layers.append(_averaging_layer(bert.width, bert.hidden))
    tensors = _text_body(backbone, params["encoder"], layers)
    head, labels = _head(backbone, params)
    last = "classifier"
    if not backbone.task.tags_words:  # a tanh comes first, which is linear for small values
        tensors |= torch_tensors(
            "classifier.dense" if bert.relative else "bert.pooler.dense", _scaling(bert.width, _SMALL)
        )
        head["kernel"] = head["kernel"] / _SMALL
        last = "classifier.out_proj" if bert.relative else last
    family = "MPNet" if bert.relative else "Bert"
    padding = 1 if bert.relative else backbone.encoder.config.get("pad_token_id") or 0
    config = {
        "model_type": family.lower(),
        "architectures": [f"{family}For{'Token' if backbone.task.tags_words else 'Sequence'}Classification"],
        "vocab_size": len(backbone.embeddings["words"]),
        "max_position_embeddings": bert.num_positions + 2 * bert.relative,
        "hidden_size": bert.width,
        "intermediate_size": bert.hidden,
        "num_attention_heads": bert.heads,
        "num_hidden_layers": len(layers),
        "hidden_act": "gelu",
        "layer_norm_eps": bert.epsilon,
        "pad_token_id": padding,
    }
    tokenizer = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": backbone.reading.size,
        "pad_token": backbone.tokenizer.id_to_token(padding),
        "model_input_names": ["input_ids", *["token_type_ids"] * (not bert.relative), "attention_mask"],
    }
    backbone.tokenizer.save(str(folder / "tokenizer.json"))
    _write(
        folder,
        tensors | torch_tensors(last, head),
        {CONFIG: config | labels, "tokenizer_config.json": tokenizer},
    )


def write_image_folder(folder: Path, backbone: Backbone, params: PyTree) -> None:
    source = backbone.reading.source
    body = {
        name.removeprefix("dinov2."): each
        for name, each in source.tensors().items()
        if not name.startswith("classifier.")
    }
    body |= dinov2.hub_tensors(params["encoder"])
    head, labels = _head(backbone, params)
    head["kernel"] = np.vstack(
        [head["kernel"], 0 * head["kernel"]]
    )  # its second half reads the patches' mean
    size = backbone.reading.size
    processor = {
        "image_processor_type": "BitImageProcessor",
        "size": {"shortest_edge": size},
        "crop_size": {"height": size, "width": size},
        "resample": _BICUBIC,
        "image_mean": (IMAGENET_SCALING["mean"] / 255).tolist(),
        "image_std": (IMAGENET_SCALING["deviation"] / 255).tolist(),
    }
    config = source.settings() | labels | {"architectures": ["Dinov2ForImageClassification"]}
    tensors = {f"dinov2.{name}": each for name, each in body.items()} | torch_tensors("classifier", head)
    _write(folder, tensors, {CONFIG: config, "preprocessor_config.json": processor})
