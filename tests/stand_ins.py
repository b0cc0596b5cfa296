"""A fit that takes no time, and tiny pretrained models with random weights in the hub's layouts."""

import json

import numpy as np
from safetensors.numpy import save_file
from scipy.special import softmax

from ifnoise_jax.audit.auto.outcome import Learnt, Tuning
from ifnoise_jax.audit.inference.beliefs import Beliefs
from ifnoise_jax.models.stored import Model
from ifnoise_jax.models.term_sum import summed
from ifnoise_jax.models.terms import SUM, Term


def nearest_mean_model(data, shares):
    values = data.features.flat().dense
    means = shares.T @ values / (shares.sum(0)[:, None] + 1e-9)
    module, variables = summed(
        [(1.0, Term("plain", {}, means.T, -(means**2).sum(1) / 2))], np.zeros(len(means))
    )
    architecture = {"name": SUM, "settings": {"terms": module.terms}, "precision": "float32"}
    return Model(module, variables, data.features.dense.shape[1:], len(means), architecture)


def nearest_mean(seed, task, data, **ignored):
    size, rows = data.num_classes, np.arange(data.votes.num_rows)
    counts = np.zeros((len(rows), size), np.float32)
    np.add.at(counts, (data.votes.row, data.votes.label), 1)
    model = nearest_mean_model(data, counts)
    logits = model.logits(data.features)
    posterior = softmax(logits + counts, axis=1)
    beliefs = Beliefs(posterior, softmax(logits, axis=1), rows < 0, rows[:0], True)
    return Learnt(model, beliefs, "class means", {}, Tuning(rows, rows % 5))


def _saved(folder, config, weights, others):
    generator = np.random.default_rng(0)
    shapes = others | {
        f"{name}.{part}": shape[: None if part == "weight" else 1]
        for name, shape in weights.items()
        for part in ("weight", "bias")
    }
    folder.mkdir()
    tensors = {
        name: generator.standard_normal(shape, np.float32) * (1 if len(shape) == 1 else 0.1)
        for name, shape in shapes.items()
    }
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def tiny_dinov2(folder, width=64):
    layers = {"attention.output.dense": (1, 1), "mlp.fc1": (4, 1), "mlp.fc2": (1, 4)}
    layers |= {f"attention.attention.{name}": (1, 1) for name in ("query", "key", "value")}
    weights = {
        f"encoder.layer.0.{name}": (rows * width, columns * width) for name, (rows, columns) in layers.items()
    }
    weights |= dict.fromkeys(("layernorm", "encoder.layer.0.norm1", "encoder.layer.0.norm2"), (width,))
    weights["embeddings.patch_embeddings.projection"] = (width, 3, 14, 14)
    others = {"embeddings.cls_token": (1, 1, width), "embeddings.position_embeddings": (1, 10, width)}
    others |= {f"encoder.layer.0.layer_scale{number}.lambda1": (width,) for number in (1, 2)}
    return _saved(folder, {"model_type": "dinov2"}, weights, others)


def tiny_bert(folder, words, width=16, longest=12):
    from tokenizers import BertWordPieceTokenizer

    vocabulary = {word: index for index, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *words])}
    layers = (
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "intermediate.dense",
        "output.dense",
    )
    weights = {f"encoder.layer.0.{name}": (width, width) for name in layers}
    weights |= {
        f"{name}.LayerNorm": (width,)
        for name in ("embeddings", "encoder.layer.0.output", "encoder.layer.0.attention.output")
    }
    others = {
        "embeddings.word_embeddings.weight": (len(vocabulary), width),
        "embeddings.position_embeddings.weight": (longest, width),
    }
    config = {
        "model_type": "bert",
        "hidden_act": "gelu",
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "max_position_embeddings": longest,
    }
    _saved(folder, config, weights, others)
    BertWordPieceTokenizer(vocabulary).save(str(folder / "tokenizer.json"))
    return folder
