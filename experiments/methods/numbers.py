"""`head="numbers"` beside squared error and Huber's loss, on Friedman's first problem."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from sklearn.datasets import make_friedman1

from ifnoise_jax import make_correction

_ROWS = 4000
_STEPS = 3000
_BATCH = 64
_HUBER_WIDTHS = (0.03, 0.1, 0.3, 1.0)

Loss = Callable[[Any, jax.Array, jax.Array], tuple[jax.Array, Any]]


def _trainer(loss: Loss, first_state: Any) -> Callable[..., jax.Array]:
    network: Any = nn.Sequential([nn.Dense(64), nn.gelu, nn.Dense(64), nn.gelu, nn.Dense(1)])
    optimiser = optax.adam(optax.cosine_decay_schedule(3e-3, _STEPS))

    @jax.jit
    def predictions(key: jax.Array, inputs: jax.Array, targets: jax.Array, test: jax.Array) -> jax.Array:
        def step(carry: Any, rows: jax.Array) -> tuple[Any, None]:
            params, moments, state = carry
            gradient, state = jax.grad(
                lambda params: loss(state, network.apply(params, inputs[rows])[:, 0], targets[rows]),
                has_aux=True,
            )(params)
            updates, moments = optimiser.update(gradient, moments)
            return (optax.apply_updates(params, updates), moments, state), None

        for_weights, for_batches = jax.random.split(key)
        params = network.init(for_weights, inputs[:1])
        batches = jax.random.randint(for_batches, (_STEPS, _BATCH), 0, len(inputs))
        (params, _, _), _ = jax.lax.scan(step, (params, optimiser.init(params), first_state), batches)
        return network.apply(params, test)[:, 0]

    return predictions


def number_errors(seed: int) -> dict[str, float]:
    """Root mean squared errors on clean test rows. Huber's width is the one that is best on those."""
    inputs, values = make_friedman1(2 * _ROWS, noise=1.0, random_state=seed)
    inputs = (inputs - 0.5) * 12**0.5
    values = (values - values.mean()) / values.std()
    clean = values[:_ROWS]
    generator = np.random.default_rng(seed)
    skewed = values + 0.3 * generator.lognormal(0, 0.8, len(values))
    is_gross = generator.random(_ROWS) < 0.2
    kinds = {
        "clean": clean,
        "clean, skewed": skewed[:_ROWS],
        "20% wild": np.where(is_gross, generator.uniform(-8, 8, _ROWS), clean),
        "20% shifted": clean + 4 * is_gross,
    }
    correction = make_correction(head="numbers")

    def huber(width: float) -> Callable[..., jax.Array]:
        return _trainer(lambda state, *pair: (optax.huber_loss(*pair, delta=width).mean(), state), ())

    trainers = {
        "squared error": [_trainer(lambda state, *pair: (optax.l2_loss(*pair).mean(), state), ())],
        "tuned Huber": [*map(huber, _HUBER_WIDTHS)],
        "numbers": [_trainer(lambda *given: correction.loss(None, *given), correction.init())],
    }

    def error(trainer: Callable[..., jax.Array], kind: str) -> float:
        targets = kinds[kind]
        tested = skewed if "skewed" in kind else values
        predicted = trainer(jax.random.key(seed), inputs[:_ROWS], targets, inputs[_ROWS:])
        return float(np.sqrt(np.mean((predicted - tested[_ROWS:]) ** 2)))

    return {
        f"{kind}/{name}": min(error(trainer, kind) for trainer in tried)
        for kind in kinds
        for name, tried in trainers.items()
    }
