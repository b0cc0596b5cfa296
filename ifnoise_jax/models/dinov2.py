"""DINOv2 (Oquab et al., 2024) in Flax, for frozen features. Its sizes come from the tensors."""

import functools
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..errors import InputError
from .hub import DINOV2_PATCH as PATCH
from .hub import Pretrained, torch_tensors
from .layers import attention, exact_gelu
from .pretrained import IMAGENET_SCALING
from .products import dense_layer

# What its config.json may say, and the one value of each that is implemented.
_FIXED = {"patch_size": PATCH, "hidden_act": "gelu", "qkv_bias": True, "num_channels": 3}
_DENSE = {
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "mix": "attention.output.dense",
    "widen": "mlp.fc1",
    "narrow": "mlp.fc2",
}

_GATED = {"widen": "mlp.weights_in", "narrow": "mlp.weights_out"}


@functools.partial(nn.jit, static_argnums=(2, 3))  # so that one trace serves many blocks
class _Block(nn.Module):
    hidden: int
    heads: int
    epsilon: float
    gated: bool
    products: Any

    @nn.compact
    def __call__(self, tokens: Array, count: int, class_only: bool) -> Array:
        """`tokens` [count x L, width] stay flat, which XLA multiplies quickest."""
        width = tokens.shape[1]
        dense = dense_layer(self.products)
        normed = asking = nn.LayerNorm(self.epsilon, name="norm1")(tokens)
        if class_only:
            tokens, asking = (each[:: len(tokens) // count] for each in (tokens, normed))
        query, key, value = (
            dense(width, name=name)(rows).reshape(count, -1, self.heads, width // self.heads).swapaxes(1, 2)
            for name, rows in (("query", asking), ("key", normed), ("value", normed))
        )
        attended = dense(width, name="mix")(attention(query, key, value).reshape(tokens.shape))
        tokens = tokens + self.param("scale1", nn.initializers.ones, (width,)) * attended
        hidden = dense(self.hidden, name="widen")(nn.LayerNorm(self.epsilon, name="norm2")(tokens))
        half = self.hidden // 2
        hidden = nn.silu(hidden[..., :half]) * hidden[..., half:] if self.gated else exact_gelu(hidden)
        return tokens + self.param("scale2", nn.initializers.ones, (width,)) * dense(width, name="narrow")(
            hidden
        )


class DinoV2(nn.Module):
    """uint8 images [B, size, size, 3] -> the class token [B, width]."""

    width: int
    depth: int
    hidden: int
    heads: int
    epsilon: float
    gated: bool = False  # the giant model's SwiGLU
    products: Any = jnp.float32  # of the blocks' dense layers; all else stays in float32

    @nn.compact
    def __call__(self, images: Array, below: int | None = None) -> Array:
        """With `below`, all the tokens [B, L, width] that enter that block."""
        scaled = (images - IMAGENET_SCALING["mean"]) / IMAGENET_SCALING["deviation"]
        side = images.shape[1] // PATCH
        patches = (
            scaled.reshape(-1, side, PATCH, side, PATCH, 3).swapaxes(2, 3).reshape(len(images), side**2, -1)
        )
        tokens = jnp.pad(nn.Dense(self.width, name="patches")(patches), ((0, 0), (1, 0), (0, 0)))
        tokens = (tokens + self.param("positions", nn.initializers.zeros, tokens.shape[1:])).reshape(
            -1, self.width
        )
        if below is not None:
            return self._blocks(tokens, len(images), range(below)).reshape(len(images), -1, self.width)
        return self._blocks(tokens, len(images), range(self.depth))

    @nn.nowrap
    def _blocks(self, tokens: Array, count: int, indices: range) -> Array:
        for index in indices:
            block = _Block(
                self.hidden, self.heads, self.epsilon, self.gated, self.products, name=f"block{index}"
            )
            tokens = block(tokens, count, index == self.depth - 1)
        return nn.LayerNorm(self.epsilon, name="norm")(tokens) if indices.stop == self.depth else tokens

    @nn.compact
    def above(self, states: Array, first: int) -> Array:
        """The class token [B, width], from the `states` that are `below` the block `first`."""
        return self._blocks(states.reshape(-1, self.width), len(states), range(first, self.depth))


def _bicubic(source: int, target: int) -> np.ndarray:
    """[target, source]: PyTorch's resampling. Its kernel has a = -0.75, where `jax.image`'s has -0.5."""
    centres = (np.arange(target)[:, None] + 0.5) * source / target - 0.5
    taps = np.floor(centres) + np.arange(-1, 3)
    gap = np.abs(centres - taps)
    weights = np.where(gap <= 1, (1.25 * gap - 2.25) * gap**2 + 1, -0.75 * (gap - 1) * (gap - 2) ** 2)
    return np.einsum("tk,tks->ts", weights, np.eye(source)[taps.clip(0, source - 1).astype(int)])


def load_dinov2(source: Pretrained, size: int) -> tuple[DinoV2, dict[str, Any]]:
    """The module, and its variables for images of `size` pixels. A classifier's head is passed over."""
    config = source.settings()
    if odd := next((name for name in _FIXED if config.get(name, _FIXED[name]) != _FIXED[name]), None):
        raise InputError(f"{source.name} has {odd} = {config[odd]}, and ifnoise runs only {_FIXED[odd]}")
    try:
        return _built(
            config, {name.removeprefix("dinov2."): each for name, each in source.tensors().items()}, size
        )
    except KeyError as error:
        raise InputError(f"{source.name} is not a DINOv2 model: it lacks {error}") from None


def _built(
    config: Mapping[str, Any], tensors: Mapping[str, np.ndarray], size: int
) -> tuple[DinoV2, dict[str, Any]]:
    def dense(name: str) -> dict[str, np.ndarray]:
        return {"kernel": np.ascontiguousarray(tensors[f"{name}.weight"].T), "bias": tensors[f"{name}.bias"]}

    def norm(name: str) -> dict[str, np.ndarray]:
        return {"scale": tensors[f"{name}.weight"], "bias": tensors[f"{name}.bias"]}

    stored = tensors["embeddings.position_embeddings"][0]
    patches = "embeddings.patch_embeddings.projection"
    width = stored.shape[1]
    side = round(np.sqrt(len(stored) - 1))
    resample = _bicubic(side, size // PATCH)
    grid = np.einsum(
        "ai,bj,ijw->abw", resample, resample, stored[1:].reshape(side, side, width), optimize=True
    )
    first = stored[:1] + tensors["embeddings.cls_token"][0]
    params: dict[str, Any] = {
        "patches": {
            "kernel": tensors[f"{patches}.weight"].transpose(2, 3, 1, 0).reshape(-1, width),
            "bias": tensors[f"{patches}.bias"],
        },
        "positions": np.concatenate([first, grid.reshape(-1, width)]).astype(np.float32),
        "norm": norm("layernorm"),
    }
    gated = "encoder.layer.0.mlp.weights_in.weight" in tensors
    layers = _DENSE | (_GATED if gated else {})
    depth = sum(name.endswith("norm1.weight") for name in tensors)
    for index in range(depth):
        layer = f"encoder.layer.{index}"
        params[f"block{index}"] = {
            **{ours: dense(f"{layer}.{theirs}") for ours, theirs in layers.items()},
            **{f"norm{number}": norm(f"{layer}.norm{number}") for number in (1, 2)},
            **{f"scale{number}": tensors[f"{layer}.layer_scale{number}.lambda1"] for number in (1, 2)},
        }
    hidden = len(params["block0"]["widen"]["bias"])
    heads = config.get("num_attention_heads", width // 64)
    return DinoV2(width, depth, hidden, heads, config.get("layer_norm_eps", 1e-6), gated), {"params": params}


def hub_tensors(params: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Some blocks and the last norm, under the names that `load_dinov2` reads."""
    tensors: dict[str, np.ndarray] = {}
    for name, block in params.items():
        if name == "norm":
            tensors |= torch_tensors("layernorm", block)
            continue
        layer = f"encoder.layer.{name.removeprefix('block')}"
        is_gated = len(block["widen"]["bias"]) != len(block["narrow"]["kernel"])
        for ours, theirs in (_DENSE | (_GATED if is_gated else {})).items():
            tensors |= torch_tensors(f"{layer}.{theirs}", block[ours])
        for number in (1, 2):
            tensors |= torch_tensors(f"{layer}.norm{number}", block[f"norm{number}"])
            tensors[f"{layer}.layer_scale{number}.lambda1"] = block[f"scale{number}"]
    return tensors
