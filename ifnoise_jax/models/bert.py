"""The BERT family in Flax: BERT, RoBERTa, XLM-RoBERTa, DistilBERT and MPNet."""

import re
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..errors import InputError, require_known
from .hub import torch_tensors
from .layers import attention, exact_gelu
from .products import dense_layer

TEXT_FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta", "camembert", "mpnet")
# Our name for each part of a layer, and the families' names for it.
_PARTS = {
    "query": ("attention.self.query", "attention.q_lin", "attention.attn.q"),
    "key": ("attention.self.key", "attention.k_lin", "attention.attn.k"),
    "value": ("attention.self.value", "attention.v_lin", "attention.attn.v"),
    "mix": ("attention.output.dense", "attention.out_lin", "attention.attn.o"),
    "norm1": ("attention.output.LayerNorm", "sa_layer_norm", "attention.LayerNorm"),
    "widen": ("intermediate.dense", "ffn.lin1"),
    "narrow": ("output.dense", "ffn.lin2"),
    "norm2": ("output.LayerNorm", "output_layer_norm"),
}
_DISTANCE_BUCKETS = 32
_FARTHEST = 128


def _distance_buckets(length: int) -> np.ndarray:
    """MPNet's bucket for each pair of places: exact nearby, and logarithmic further off."""
    ahead = np.arange(length) - np.arange(length)[:, None]
    gap = np.abs(ahead)
    half = _DISTANCE_BUCKETS // 2
    exact = _DISTANCE_BUCKETS // 4
    growth = np.log(np.maximum(gap, 1) / exact, dtype=np.float32) / np.float32(np.log(_FARTHEST / exact))
    far = np.minimum(exact + (growth * (half - exact)).astype(int), half - 1)
    return half * (ahead > 0) + np.where(gap < exact, gap, far)


@nn.jit  # so that one trace serves every layer
class _Layer(nn.Module):
    heads: int
    hidden: int
    epsilon: float
    products: Any

    @nn.compact
    def __call__(self, tokens: Array, bias: Array) -> Array:
        """`tokens` [B x L, width] stay flat, which XLA multiplies quickest. `bias` is [B, heads, L, L]."""
        width = tokens.shape[1]
        dense = dense_layer(self.products)
        by_head = (len(bias), bias.shape[2], self.heads, -1)
        query, key, value = (
            dense(width, name=name)(tokens).reshape(by_head).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        attended = dense(width, name="mix")(attention(query, key, value, bias).reshape(tokens.shape))
        tokens = nn.LayerNorm(self.epsilon, name="norm1")(tokens + attended)
        hidden = exact_gelu(dense(self.hidden, name="widen")(tokens))
        return nn.LayerNorm(self.epsilon, name="norm2")(tokens + dense(width, name="narrow")(hidden))


class Bert(nn.Module):
    """Token ids [B, L] -> a vector for each token [B, L, width].

    Tokens attend to those with their own `segments` value alone. An attention mask is such an array, and so
    is a numbering of several texts packed into one row, whose `positions` then start again with each text.
    """

    vocabulary: int
    num_positions: int
    width: int
    hidden: int
    heads: int
    depth: int
    epsilon: float = 1e-12
    relative: bool = False
    products: Any = jnp.float32  # of the dense layers; all else stays in float32

    @nn.compact
    def __call__(
        self, ids: Array, segments: Array, positions: Array | None = None, middle: bool = False
    ) -> Array:
        """`middle` gives the mean of the middle layers, which know more of single words than the last."""
        positions = jnp.arange(ids.shape[1]) if positions is None else positions
        tokens = nn.Embed(self.vocabulary, self.width, name="words")(ids)
        tokens += nn.Embed(self.num_positions, self.width, name="positions")(positions)
        return self.above(tokens, segments, middle)

    @nn.compact
    def above(self, embedded: Array, segments: Array, middle: bool = False) -> Array:
        """All that follows the embeddings [B, L, width]."""
        tokens = nn.LayerNorm(self.epsilon, name="norm")(embedded.reshape(-1, self.width))
        bias = jnp.where(segments[:, None, :, None] == segments[:, None, None, :], 0.0, -1e9)
        if self.relative:
            distances = nn.Embed(_DISTANCE_BUCKETS, self.heads, name="distances")
            bias += jnp.moveaxis(distances(jnp.asarray(_distance_buckets(segments.shape[1]))), 2, 0)
        layers = []
        ends = middle * (self.depth // 4)
        for index in range(self.depth - ends):
            tokens = _Layer(self.heads, self.hidden, self.epsilon, self.products, name=f"layer{index}")(
                tokens, bias
            )
            layers.append(tokens)
        tokens = jnp.mean(jnp.stack(layers[ends:]), 0) if middle else tokens
        return tokens.reshape(embedded.shape)


def first_position(config: Mapping[str, Any]) -> int:
    """RoBERTa and its heirs count from past their padding token, which in MPNet is always the second."""
    require_known("kind of text encoder", family := str(config.get("model_type")), TEXT_FAMILIES)
    return {"bert": 0, "distilbert": 0, "mpnet": 2}.get(family, (config.get("pad_token_id", 1) or 0) + 1)


def _by_plain_names(tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        re.sub(r"^(\w+\.)??(?=embeddings)|^(\w+\.)?(encoder|transformer)\.", "", name)
        .replace(".gamma", ".weight")
        .replace(".beta", ".bias"): np.asarray(tensor, np.float32)
        for name, tensor in tensors.items()
    }


def second_text_shift(tensors: Mapping[str, np.ndarray]) -> np.ndarray:
    """What the embedding of each token of a pair's second text has more than one of the first. [width]."""
    stored = _by_plain_names(tensors)
    types = stored.get(
        "embeddings.token_type_embeddings.weight", stored["embeddings.word_embeddings.weight"][:1]
    )
    return types[:2][-1] - types[0]


def hub_layer(layer: Mapping[str, Any], is_mpnet: bool) -> dict[str, np.ndarray]:
    """One layer's tensors, under BERT's names or MPNet's."""
    return {
        name: tensor
        for ours, theirs in _PARTS.items()
        for name, tensor in torch_tensors(
            theirs[2 if is_mpnet and len(theirs) > 2 else 0], layer[ours]
        ).items()
    }


def load_bert(
    config: Mapping[str, Any], tensors: Mapping[str, np.ndarray], first: int
) -> tuple[Bert, dict[str, Any]]:
    """The module and its variables, from a hub model's config.json and tensors, and its `first` position."""
    activation = config.get("hidden_act", config.get("activation"))
    require_known("activation in a text encoder:", str(activation), ["gelu"])
    require_known(
        "position_embedding_type", config.get("position_embedding_type") or "absolute", ["absolute"]
    )
    if config.get("is_decoder"):
        raise InputError("this model is a decoder, which ifnoise cannot run as a text encoder")
    stored = _by_plain_names(tensors)

    def part(*names: str) -> dict[str, np.ndarray]:
        name = next((name for name in names if f"{name}.weight" in stored), names[0])
        weight = stored[f"{name}.weight"]
        bias = stored[f"{name}.bias"]
        return {"kernel" if weight.ndim == 2 else "scale": np.ascontiguousarray(weight.T), "bias": bias}

    positions = stored["embeddings.position_embeddings.weight"][first:]
    first_type = stored.get("embeddings.token_type_embeddings.weight", [0])[0]
    params: dict[str, Any] = {
        "words": {"embedding": stored["embeddings.word_embeddings.weight"]},
        "positions": {"embedding": positions + first_type},
        "norm": part("embeddings.LayerNorm"),
    }
    if relative := "relative_attention_bias.weight" in stored:
        params["distances"] = {"embedding": stored["relative_attention_bias.weight"]}
    depth = config.get("num_hidden_layers") or config["n_layers"]
    for index in range(depth):
        params[f"layer{index}"] = {
            ours: part(*(f"layer.{index}.{name}" for name in theirs)) for ours, theirs in _PARTS.items()
        }
    vocabulary, width = params["words"]["embedding"].shape
    heads = config.get("num_attention_heads") or config["n_heads"]
    hidden = len(params["layer0"]["widen"]["bias"])
    epsilon = config.get("layer_norm_eps", 1e-12)
    return Bert(vocabulary, len(positions), width, hidden, heads, depth, epsilon, relative), {
        "params": params
    }
