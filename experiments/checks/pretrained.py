"""Checks our Flax networks, with the hub's weights, against their PyTorch originals."""

import argparse
import functools
import sys
from typing import Any

import jax
import numpy as np
import sentence_transformers
import torch
import transformers
from PIL import Image
from sklearn.datasets import load_sample_images

from ifnoise_jax.audit.encoders import choosing
from ifnoise_jax.audit.encoders.sentences import SentenceEncoder
from ifnoise_jax.errors import InputError
from ifnoise_jax.models import dinov2
from ifnoise_jax.models.catalogue import MODELS
from ifnoise_jax.models.hub import Pretrained
from ifnoise_jax.models.pretrained import IMAGENET_SCALING
from ifnoise_jax.support.images import square_pixels
from ifnoise_jax.training.setup import choose, resolve_setup

from ..store import load_figures, save_figures

TOLERANCE = 1e-3


def _photographs(size: int) -> tuple[np.ndarray, Any]:
    pixels = np.stack([square_pixels(Image.fromarray(image), size) for image in load_sample_images().images])
    return pixels, torch.tensor((pixels - IMAGENET_SCALING["mean"]) / IMAGENET_SCALING["deviation"]).permute(
        0, 3, 1, 2
    )


def _resnet_gap(name: str) -> float:
    import timm

    pixels, tensor = _photographs(224)
    setup = resolve_setup(choose("ce", name, {"pretrained": True}), pixels.shape, 1000)
    ours = jax.jit(setup.module.apply)(setup.initializer(pixels)(jax.random.key(0)), pixels)
    theirs = timm.create_model(f"hf-hub:{MODELS[name].weights}", pretrained=True).eval()(tensor)
    return float(np.abs(np.asarray(ours) - theirs.numpy()).max())


def _dinov2_gap(name: str, size: int) -> float:
    pixels, tensor = _photographs(size)
    module, variables = dinov2.load_dinov2(Pretrained.find(name), size)
    theirs = transformers.AutoModel.from_pretrained(name).eval()(tensor).pooler_output
    return float(np.abs(np.asarray(jax.jit(module.apply)(variables, pixels)) - theirs.numpy()).max())


def _text_gap(name: str) -> float:
    texts = ["My parcel is late!", "", "Où est ma facture ? 请帮我 😀", "one word after another, " * 200]
    prompt = "query: " if "/e5-" in name else None  # as its authors ask
    theirs = sentence_transformers.SentenceTransformer(name).encode(
        texts, prompt=prompt, normalize_embeddings=True
    )
    return float(np.abs(SentenceEncoder(Pretrained.find(name)).encode(texts)[0] - theirs).max())


TEXT_MODELS = (
    choosing.ENGLISH,
    choosing.MULTILINGUAL,
    "intfloat/e5-small-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
)
CHECKS = {
    **{
        f"dinov2-{name}, {size} pixels": functools.partial(_dinov2_gap, f"facebook/dinov2-{name}", size)
        for name, size in (("small", 112), ("small", 224), ("base", 224))
    },
    **{name: functools.partial(_resnet_gap, name) for name in ("resnet18", "resnet34", "resnet50")},
    **{name.partition("/")[2]: functools.partial(_text_gap, name) for name in TEXT_MODELS},
}


def main() -> int:
    parser = argparse.ArgumentParser("python -m experiments.checks.pretrained", description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="the checks whose names hold any of these")
    only, gaps = parser.parse_args().only, dict[str, float | None]()
    torch.set_grad_enabled(False)
    for name in (name for name in CHECKS if any(part in name for part in only)):
        try:
            gaps[name] = CHECKS[name]()
        except InputError as error:
            gaps[name] = None
            print(f"{name} is not checked: {error}", file=sys.stderr)
    save_figures("pretrained", load_figures("pretrained") | gaps)
    print(gaps)
    return int(any(gap is None or gap > TOLERANCE for gap in gaps.values()))


if __name__ == "__main__":
    sys.exit(main())
