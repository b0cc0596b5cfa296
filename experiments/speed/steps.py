"""One training step, ours and PyTorch's, ready to be timed. Each takes its batch from data on the device."""

import itertools
import time
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from ifnoise_jax.models.layers import Network, flatten
from ifnoise_jax.rows.labels import Votes
from ifnoise_jax.training.loop import Loop
from ifnoise_jax.training.plan import epoch_order
from ifnoise_jax.training.setup import choose, resolve_setup
from ifnoise_jax.training.stage import StageKeys, compile_step, first_train_state
from ifnoise_jax.training.targets import Targets

BATCH = 128
SGD = {"learning_rate": 0.01, "momentum": 0.9, "weight_decay": 1e-4}

Steps = Callable[[int], object]  # takes that many steps, and waits for them


class TwoConvolutions(Network):
    """The usual small CNN: 16 and 32 channels, each with max-pooling and ReLU."""

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        values = self.scale(inputs)
        for index, width in enumerate((16, 32)):
            values = jax.nn.relu(self.pooled_conv(values, width, f"conv{index}"))
        return self.dense(flatten(values), self.num_classes, "head")


def our_steps(
    inputs: np.ndarray, labels: np.ndarray, model: Any, method: str = "ce", stage: int = -1, **settings: Any
) -> Steps:
    """The step that `train` runs in one stage of `method`."""
    key, classes = jax.random.key(0), int(labels.max()) + 1
    settings = {"batch_size": BATCH, "optimizer": "sgd", "epochs": 10_000, **SGD, **settings}
    setup = resolve_setup(choose(method, model, settings), inputs.shape, classes)
    loop = Loop(key, setup, inputs, Targets.of_votes(Votes.from_columns(labels[:, None]), classes))
    keys, learner, layout = StageKeys.derive(key, 0), loop.learners[stage], loop.layout
    states = [
        layout.replicate(
            first_train_state(keys, setup.recipe[stage], learner, loop.initialize, None, None, False)
        )
    ]
    step = compile_step(learner, layout, True, states[0])
    order = epoch_order(key, 0, loop.rows_of_stage[stage], setup.options)
    fixed = (*layout.replicate((jax.random.key_data(key), order)), loop.known, loop.feed.resident)

    def run(count: int) -> None:
        for _ in range(count):
            states[0] = step(states[0], *fixed)
        jax.block_until_ready(states)

    return run


def _torch_network(name: str, channels: int) -> Any:
    from torch import nn

    if name == "mlp":
        return nn.Sequential(
            nn.Flatten(), nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 10)
        )
    if name == "small cnn":
        blocks = [
            (nn.Conv2d(before, after, 3, padding=1, bias=False), nn.MaxPool2d(2), nn.ReLU())
            for before, after in ((1, 16), (16, 32))
        ]
        return nn.Sequential(*blocks[0], *blocks[1], nn.Flatten(), nn.Linear(32 * 7 * 7, 10))
    import timm

    network: Any = timm.create_model(name, num_classes=10, zero_init_last=False)
    network.conv1, network.maxpool = nn.Conv2d(channels, 64, 3, padding=1, bias=False), nn.Identity()
    return network


def torch_steps(
    inputs: np.ndarray,
    labels: np.ndarray,
    name: str,
    channels_last: bool,
    device: str = "cpu",
    bfloat16: bool = False,
    batch: int = BATCH,
) -> Steps:
    import torch

    torch.backends.cudnn.benchmark = True
    memory_format = torch.channels_last if channels_last else torch.contiguous_format
    network = _torch_network(name, inputs.shape[-1]).to(device, memory_format=memory_format)
    optimizer = torch.optim.SGD(
        network.parameters(), SGD["learning_rate"], SGD["momentum"], weight_decay=SGD["weight_decay"]
    )
    scaled = ((inputs - inputs.mean()) / inputs.std()).astype(np.float32)
    images = torch.tensor(scaled, device=device).permute(0, 3, 1, 2).contiguous(memory_format=memory_format)
    targets = torch.tensor(labels, device=device).long()
    batches = itertools.cycle(torch.randperm(len(labels), device=device).split(batch))

    def run(count: int) -> float:
        for rows in itertools.islice(batches, count):
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
                loss = torch.nn.functional.cross_entropy(network(images[rows]), targets[rows])
            loss.backward()
            optimizer.step()
        return loss.item()

    return run


def alternate(contenders: Mapping[str, Steps], count: int, rounds: int) -> dict[str, dict[str, float]]:
    """Each one's first step in seconds, which includes compiling, and its median step in milliseconds."""

    def seconds(steps: Steps, count: int) -> float:
        began = time.perf_counter()
        steps(count)
        return time.perf_counter() - began

    first = {name: seconds(steps, 1) for name, steps in contenders.items()}
    times = [{name: seconds(steps, count) for name, steps in contenders.items()} for _ in range(rounds)]
    return {
        name: {
            "first_s": round(first[name], 2),
            "ms": round(1000 * float(np.median([each[name] for each in times])) / count, 3),
        }
        for name in contenders
    }
