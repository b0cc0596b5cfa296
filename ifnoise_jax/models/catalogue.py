"""Every network, by name. An entry is a function from its settings to a Flax class with its fields set."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp

from ..errors import InputError
from ..support.settings import About
from .blend import BLEND, Blend
from .layers import Network
from .resnet import ResNet, TotalVariationResNet
from .small import Perceptron, SmallCNN, TotalVariationCNN
from .term_sum import Sum
from .terms import SUM

Builder = Callable[..., Network]
Dropout = Annotated[float, About("the share of units dropped", 0, 0.95)]
Stem = Annotated[
    str, About("small keeps the resolution; imagenet quarters it", choices=("small", "imagenet"))
]
Pretrained = Annotated[bool, About("start from ImageNet weights, with the imagenet stem")]


def _linear() -> Builder:
    """Multinomial logistic regression."""
    return Perceptron


def _mlp(
    width: Annotated[int, About("the first hidden layer's units", 2)] = 256,
    dropout: Dropout = 0.0,
    jitter: Annotated[
        float | None, About("Gaussian noise on the training inputs, in standard deviations", 0)
    ] = None,
) -> Builder:
    """Two hidden layers, the second half as wide."""
    return partial(Perceptron, hidden=(width, width // 2), dropout_rate=dropout, jitter=jitter or 0.0)


def _cnn(
    width: Annotated[int, About("the first convolution's channels", 1)] = 32,
    dropout: Dropout = 0.3,
    mirror: Annotated[bool, About("predict from each image and its mirror image together")] = False,
) -> Builder:
    """Five convolutions and a hidden layer, with batch normalisation."""
    layout = ((1, True), (1, False), (2, True), (2, False), (4, True))
    convolutions = tuple((factor * width, pooled) for factor, pooled in layout)
    return partial(SmallCNN, convolutions=convolutions, dropout_rate=dropout, mirror=mirror)


def _resnet(depth: int) -> Callable[..., Builder]:
    def build(stem: Stem = "small", pretrained: Pretrained = False) -> Builder:
        return partial(ResNet, depth=depth, imagenet_stem=pretrained or stem == "imagenet")

    build.__doc__ = f"ResNet-{depth}."
    return build


def _tv_cnn() -> Builder:
    """The MNIST network of the total-variation paper."""
    return TotalVariationCNN


def _tv_resnet18() -> Builder:
    """The ResNet-18 variant of the total-variation paper."""
    return TotalVariationResNet


class Architecture(NamedTuple):
    build: Callable[..., Builder]
    needs_images: bool = True
    options: Mapping[str, Any] = {}  # the training defaults that suit it
    weights: str | None = None  # the hub repository of its ImageNet weights


_SIDE_WORTH_A_CNN = 16  # its three poolings leave a smaller image a single pixel
_CNN_OPTIONS = {"optimizer": "muon", "learning_rate": 0.03, "weight_decay": 5e-4, "epochs": 10}

MODELS = {
    "linear": Architecture(_linear, needs_images=False),
    "mlp": Architecture(_mlp, needs_images=False),
    "cnn": Architecture(_cnn, options=_CNN_OPTIONS),
    "resnet18": Architecture(_resnet(18), weights="timm/resnet18.a1_in1k"),
    "resnet34": Architecture(_resnet(34), weights="timm/resnet34.a1_in1k"),
    "resnet50": Architecture(_resnet(50), weights="timm/resnet50.a1_in1k"),
    "tv-cnn": Architecture(
        _tv_cnn, options={"optimizer": "adam", "learning_rate": 1e-3, "weight_decay": 0.0}
    ),
    "tv-resnet18": Architecture(_tv_resnet18),
}


def default_model(input_shape: tuple[int, ...]) -> str:
    is_image = len(input_shape) == 3 and min(input_shape[:2]) >= _SIDE_WORTH_A_CNN
    return "cnn" if is_image else "mlp"


def build_module(
    name: str, settings: Mapping[str, Any], input_shape: tuple[int, ...], num_classes: int, precision: str
) -> nn.Module:
    if name == BLEND:
        return Blend(num_classes, **settings)
    if name == SUM:
        return Sum(tuple(map(tuple, settings["terms"])))
    if MODELS[name].needs_images and len(input_shape) != 3:
        raise InputError(
            f"{name} needs images of shape (rows, height, width, channels), "
            f"but each row has shape {input_shape}; add the missing axes, or use mlp"
        )
    return MODELS[name].build(**settings)(num_classes=num_classes, dtype=jnp.dtype(precision))
