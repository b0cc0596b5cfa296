"""How a sentence-transformers model turns a text into one vector, from the files that describe it."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ...errors import InputError, require_known
from ...models.bert import first_position
from ...models.hub import Pretrained

MOST_TOKENS = 512
Step = Callable[[np.ndarray], np.ndarray]

# Each takes a text's tokens, and the number of them that its prompt takes up and that do not count.
_POOLINGS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "cls": lambda tokens, start: tokens[start],
    "max": lambda tokens, start: tokens[start:].max(0),
    "mean": lambda tokens, start: tokens[start:].mean(0),
    "mean_sqrt_len_tokens": lambda tokens, start: tokens[start:].sum(0) / np.sqrt(len(tokens) - start),
    "weightedmean": lambda tokens, start: np.average(tokens[start:], 0, np.arange(start, len(tokens)) + 1),
    "lasttoken": lambda tokens, start: tokens[-1],
}
_OLDER_NAMES = (
    "cls_token",
    "max_tokens",
    "mean_tokens",
    "mean_sqrt_len_tokens",
    "weightedmean_tokens",
    "lasttoken",
)
_ACTIVATIONS: dict[str, Step] = {
    "Identity": lambda values: values,
    "Tanh": np.tanh,
    "ReLU": lambda values: np.maximum(values, 0),
    "GELU": lambda values: values * special.ndtr(values),
    "Sigmoid": special.expit,
    "SiLU": lambda values: values * special.expit(values),
}
_E5 = re.compile(r"(^|[/-])e5-(small|base|large)(?!.*instruct)")  # its prefix is in its manual alone


class Recipe(NamedTuple):
    """It is stored with a run, so that predictions read text as training did."""

    prompt: str
    lower_case: bool
    max_tokens: int
    first_position: int
    pools_prompt: bool
    poolings: Sequence[str]
    layers: Sequence[Sequence[Any]]  # a dense layer's folder, activation and residual; empty to normalise


def _poolings(settings: dict[str, Any]) -> list[str]:
    older = [
        name for name, old in zip(_POOLINGS, _OLDER_NAMES, strict=True) if settings.get(f"pooling_mode_{old}")
    ]
    named = settings.get("pooling_mode") or older or "mean"
    return [named] if isinstance(named, str) else named


def _modules(source: Pretrained) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each one after the network: its kind, folder and settings."""
    for module in source.settings("modules.json", required=source.name.startswith("sentence-transformers/")):
        kind = module["type"].rpartition(".")[2]
        settings = source.settings(f"{module['path']}/config.json") if kind in ("Pooling", "Dense") else {}
        if kind not in ("Transformer", "Dropout"):
            yield kind, module["path"], settings


def _activation(settings: dict[str, Any]) -> str:
    return settings.get("activation_function", "Tanh").rpartition(".")[2]


def recipe_of(source: Pretrained) -> Recipe:
    """Whatever the model asks for and ifnoise lacks is refused by name."""
    config = source.settings()
    modules = list(_modules(source)) or [("Pooling", "", {})]
    options, tokenizer, general = (
        source.settings(f"{name}.json", required=False)
        for name in ("sentence_bert_config", "tokenizer_config", "config_sentence_transformers")
    )
    require_known(f"first module in {source.name}:", modules[0][0], ["Pooling"])
    for name in (poolings := _poolings(modules[0][2])):
        require_known(f"pooling in {source.name}:", name, _POOLINGS)
    for kind, _, settings in modules[1:]:
        require_known(f"module in {source.name}:", kind, ("Dense", "Normalize"))
        require_known(f"activation in {source.name}:", _activation(settings), _ACTIVATIONS)
    if options.get("processing_kwargs") or tokenizer.get("truncation_side") == "left":
        raise InputError(f"{source.name} sets processing_kwargs or truncation_side, which ifnoise lacks")
    prompt = (general.get("prompts") or {}).get(general.get("default_prompt_name"))
    is_e5 = any(_E5.search(name) for name in (source.name, config.get("_name_or_path", "")))
    longest = options.get("max_seq_length") or tokenizer.get("model_max_length") or MOST_TOKENS
    room = config.get("max_position_embeddings", MOST_TOKENS) - first_position(config)
    return Recipe(
        prompt or "query: " * is_e5,
        bool(options.get("do_lower_case")),
        int(min(longest, room, MOST_TOKENS)),
        first_position(config),
        modules[0][2].get("include_prompt", True),
        poolings,
        [
            [path, _activation(settings), settings.get("use_residual", False)] * (kind == "Dense")
            for kind, path, settings in modules[1:]
        ],
    )


def recipe_of_format_2(source: Pretrained) -> Recipe:
    """What a model of that format was trained on, which skipped some settings."""
    config = source.settings()
    options = source.settings("sentence_bert_config.json", required=False)
    modules = list(_modules(source))
    positions = config.get("max_position_embeddings", MOST_TOKENS)
    poolings = [name for kind, _, each in modules if kind == "Pooling" for name in _poolings(each)]
    return Recipe(
        "",
        bool(options.get("do_lower_case")),
        min(options.get("max_seq_length") or positions, positions, MOST_TOKENS),
        first_position(config | {"pad_token_id": 1}),
        True,
        [name for name in poolings if name in ("cls", "max", "mean")] or ["mean"],
        [
            [path, "Tanh" if _activation(each) == "Tanh" else "Identity", False]
            for kind, path, each in modules
            if kind == "Dense"
        ],
    )


def _dense(source: Pretrained, path: str, activation: str, has_residual: bool) -> Step:
    weights = source.tensors(f"{path}/model.safetensors")

    def layer(vector: np.ndarray) -> np.ndarray:
        result = _ACTIVATIONS[activation](weights["linear.weight"] @ vector + weights.get("linear.bias", 0))
        if not has_residual:
            return result
        return result + (weights["residual.weight"] @ vector if "residual.weight" in weights else vector)

    return layer


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(np.linalg.norm(vector), 1e-12)


def head_of(source: Pretrained, recipe: Recipe, prompt_tokens: int) -> Step:
    """A text's tokens [L, width] -> its vector."""
    layers = [_dense(source, *layer) if layer else _unit for layer in recipe.layers]

    def head(tokens: np.ndarray) -> np.ndarray:
        start = 0 if recipe.pools_prompt else min(prompt_tokens, len(tokens) - 1)
        pooled = np.hstack([_POOLINGS[name](tokens, start) for name in recipe.poolings])
        return functools.reduce(lambda vector, layer: layer(vector), layers, pooled)

    return head
