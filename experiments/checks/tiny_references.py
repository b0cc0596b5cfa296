"""Writes tiny random encoders with the reference libraries, and their outputs, for the tests to match.

It needs torch, transformers and sentence-transformers, and nothing of ifnoise.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["query", ":", "the", "parcel", "is", "late", "my", "invoice", "wrong", "Late"]
TEXTS = ["the parcel is late", "", "my invoice is wrong , Late", "the parcel is my invoice " * 9]
_SIZES: dict[str, Any] = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
_WIDTH, _POSITIONS = _SIZES["hidden_size"], 24


def _shaken(network: Any) -> Any:
    """Fresh weights are so small that a wrong position or head would hardly show."""
    for weights in network.parameters():
        weights.data = torch.randn_like(weights) * 0.5
    return network.eval()


def _network(folder: str, family: str, pad: int = 1, longest: int = 16, head: str = "AutoModel") -> None:
    special = ["<s>", "</s>", "<unk>"]
    special.insert(pad, "<pad>")
    vocabulary = {word: index for index, word in enumerate([*special, *WORDS])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    ends = [(name, vocabulary[name]) for name in ("<s>", "</s>")]
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=ends)
    names = {"pad_token": "<pad>", "unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, model_max_length=longest, **names
    ).save_pretrained(folder)
    hidden = {"hidden_dim" if family == "distilbert" else "intermediate_size": 12}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(vocabulary),
        max_position_embeddings=_POSITIONS,
        pad_token_id=pad,
        **_SIZES,
        **hidden,
    )
    _shaken(getattr(transformers, head).from_config(config)).save_pretrained(folder)


def _sentences(
    folder: Path, *later: Any, pooling: Any = "mean", prompt: str | None = None, **more: Any
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _network(scratch, "bert")
        prompts = {"prompts": {"query": prompt}, "default_prompt_name": "query"} if prompt else {}
        steps = [modules.Transformer(scratch), modules.Pooling(_WIDTH, pooling, **more), *map(_shaken, later)]
        SentenceTransformer(modules=steps, **prompts).save(str(folder), create_model_card=False)


def _dense(activation: str, width: int = 6, **more: Any) -> Any:
    return modules.Dense(_WIDTH, width, activation_function=getattr(torch.nn, activation)(), **more)


_EVERY_POOLING = ["lasttoken", "max", "cls", "weightedmean", "mean_sqrt_len_tokens", "mean"]
TEXT_CASES: dict[str, Callable[[Path], None]] = {
    "distilbert": lambda folder: _network(str(folder), "distilbert", head="AutoModelForMaskedLM"),
    "mpnet": lambda folder: _network(str(folder), "mpnet"),
    "roberta-pad-3": lambda folder: _network(str(folder), "roberta", pad=3, longest=20),
    "xlm-roberta-pad-0": lambda folder: _network(str(folder), "xlm-roberta", pad=0),
    "e5-small": lambda folder: _network(str(folder), "bert"),
    "normalise-then-relu": lambda folder: _sentences(folder, modules.Normalize(), _dense("ReLU")),
    "residual": lambda folder: _sentences(
        folder, _dense("GELU", _WIDTH, use_residual=True), _dense("Tanh", use_residual=True)
    ),
    "prompt": lambda folder: _sentences(folder, prompt="query: ", pooling=_EVERY_POOLING),
    "prompt-left-out": lambda folder: _sentences(
        folder, prompt="query: ", pooling=_EVERY_POOLING, include_prompt=False
    ),
}
IMAGE_CASES = {
    "dinov2-classifier": ("Dinov2ForImageClassification", {}),
    "dinov2-swiglu": ("Dinov2Model", {"use_swiglu_ffn": True, "layer_norm_eps": 0.1}),
}


def _image_features(folder: Path, kind: str, settings: dict[str, Any]) -> Any:
    network = _shaken(
        getattr(transformers, kind)(transformers.Dinov2Config(image_size=42, **_SIZES, **settings))
    )
    network.save_pretrained(folder)
    pixels = np.random.default_rng(0).integers(256, size=(2, 28, 28, 3)) / 255
    scaled = torch.tensor((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], dtype=torch.float32)
    return network.base_model(scaled.permute(0, 3, 1, 2)).pooler_output.detach()


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.checks.tiny_references", description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, outputs = parser.parse_args().folder, {}
    torch.manual_seed(0)
    for name, write in TEXT_CASES.items():
        write(folder / name)
        prompt = "query: " if name.startswith("e5") else None  # as its authors ask
        outputs[name] = SentenceTransformer(str(folder / name)).encode(TEXTS, prompt=prompt).tolist()
    images = {name: _image_features(folder / name, *case).tolist() for name, case in IMAGE_CASES.items()}
    (folder / "outputs.json").write_text(
        json.dumps({"texts": TEXTS, "text": outputs, "images": images}) + "\n"
    )


if __name__ == "__main__":
    main()
