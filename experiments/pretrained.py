"""Checks the Flax ResNets and DINOv2, with the hub's weights, against timm and transformers."""

import sys
from typing import Any

import jax
import numpy as np
import timm
import torch
import transformers
from PIL import Image
from sklearn.datasets import load_sample_images

from ifnoise_jax.errors import InputError
from ifnoise_jax.models import MODELS, dinov2
from ifnoise_jax.models.pretrained import IMAGENET_SCALING, hub_tensors
from ifnoise_jax.tables.images import square_pixels
from ifnoise_jax.training.setup import choose, resolve_setup

from .store import save_figures

TOLERANCE = 1e-3


def _photographs(size: int) -> tuple[np.ndarray, Any]:
    pixels = np.stack([square_pixels(Image.fromarray(image), size) for image in load_sample_images().images])
    return pixels, torch.tensor((pixels - IMAGENET_SCALING["mean"]) / IMAGENET_SCALING["deviation"]).permute(
        0, 3, 1, 2
    )


def _resnet_gap(name: str) -> float:
    pixels, tensor = _photographs(224)
    setup = resolve_setup(choose("ce", name, {"pretrained": True}), pixels.shape, 1000)
    ours = jax.jit(setup.module.apply)(setup.initializer(pixels)(jax.random.key(0)), pixels)
    theirs = timm.create_model(f"hf-hub:{MODELS[name].weights}", pretrained=True).eval()(tensor)
    return float(np.abs(np.asarray(ours) - theirs.numpy()).max())


def _dinov2_gap(size: int) -> float:
    pixels, tensor = _photographs(size)
    module, variables = dinov2.load_dinov2(hub_tensors(dinov2.REPOSITORY), size)
    theirs = transformers.AutoModel.from_pretrained(dinov2.REPOSITORY).eval()(tensor).pooler_output
    return float(np.abs(np.asarray(jax.jit(module.apply)(variables, pixels)) - theirs.numpy()).max())


def main() -> int:
    torch.set_grad_enabled(False)
    gaps: dict[str, float | None] = {f"dinov2-small, {size} pixels": _dinov2_gap(size) for size in (112, 224)}
    for name in ("resnet18", "resnet34", "resnet50"):
        try:
            gaps[name] = _resnet_gap(name)
        except InputError as error:
            gaps[name] = None
            print(f"{name} is not checked: {error}", file=sys.stderr)
    save_figures("pretrained", gaps)
    print(gaps)
    return int(any(gap is None or gap > TOLERANCE for gap in gaps.values()))


if __name__ == "__main__":
    sys.exit(main())
