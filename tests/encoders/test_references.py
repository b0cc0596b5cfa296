"""Tiny random models, and what transformers and sentence-transformers made of them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file

from ifnoise_jax.audit.encoders.sentence_recipes import recipe_of_format_2
from ifnoise_jax.audit.encoders.sentences import SentenceEncoder
from ifnoise_jax.audit.inputs.options import DataOptions
from ifnoise_jax.audit.loading.training_data import read_own
from ifnoise_jax.errors import InputError
from ifnoise_jax.models import hub
from ifnoise_jax.models.dinov2 import load_dinov2
from ifnoise_jax.models.hub import Pretrained
from tests.helpers import tickets

FOLDER = Path(__file__).parent / "references"
EXPECTED = json.loads((FOLDER / "outputs.json").read_text())


def encoded(folder):
    return SentenceEncoder(Pretrained.find(str(folder))).encode(EXPECTED["texts"])[0]


def least_cosine(ours, theirs):
    return (np.sum(ours * theirs, 1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)).min()


def edited(name, tmp_path, file, old, new):
    path = shutil.copytree(FOLDER / name, tmp_path / name) / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return tmp_path / name


@pytest.mark.parametrize("name", EXPECTED["text"])
def test_text_encoders_agree(name):
    assert least_cosine(encoded(FOLDER / name), np.array(EXPECTED["text"][name])) > 0.99999


@pytest.mark.parametrize("name", EXPECTED["images"])
def test_image_encoders_agree(name):
    module, variables = load_dinov2(Pretrained.find(str(FOLDER / name)), 28)
    pixels = np.random.default_rng(0).integers(256, size=(2, 28, 28, 3)).astype(np.uint8)
    np.testing.assert_allclose(module.apply(variables, pixels), EXPECTED["images"][name], atol=1e-3)


def test_a_text_is_cut_to_the_positions_that_there_are(tmp_path):
    folder = edited("roberta-pad-3", tmp_path, "tokenizer_config.json", '"model_max_length": 20', '"x": 0')
    assert least_cosine(encoded(folder), np.array(EXPECTED["text"]["roberta-pad-3"])) > 0.99999


@pytest.mark.parametrize(
    "file, old, new",
    [("3_Dense/config.json", "ReLU", "Mish"), ("modules.json", 'Normalize"', 'LayerNorm"'),
     ("1_Pooling/config.json", '"mean"', '"median"'), ("config.json", '"gelu"', '"relu"')],
)  # fmt: skip
def test_what_is_not_implemented_is_named(file, old, new, tmp_path):
    with pytest.raises(InputError, match=new.strip('"')):
        encoded(edited("normalise-then-relu", tmp_path, file, old, new))


def test_no_default_runs_in_the_place_of_the_model_asked_for(tmp_path):
    table = pd.DataFrame(tickets())
    vit = edited("dinov2-swiglu", tmp_path, "config.json", '"dinov2"', '"vit"')
    with pytest.raises(InputError, match="kind of encoder .*'vit'"):
        read_own(table, DataOptions(label=["label"], encoder=[str(vit)]))
    unused = read_own(table, DataOptions(label=["label"], encoder=["none", str(FOLDER / "dinov2-swiglu")]))
    assert "was not used" in " ".join(unused.notes)


def test_features_that_are_no_numbers_are_refused_and_not_cached(tmp_path):
    weights = shutil.copytree(FOLDER / "mpnet", tmp_path / "mpnet") / "model.safetensors"
    save_file({name: np.nan * each for name, each in load_file(weights).items()}, weights)
    for _ in range(2):
        with pytest.raises(InputError, match="no numbers"):
            encoded(weights.parent)


def test_a_missing_optional_file_is_not_taken_for_no_network(monkeypatch):
    def offline(name, file, revision):
        if not (FOLDER / "distilbert" / file).exists():
            raise hub.Unreachable("no network")
        return FOLDER / "distilbert" / file

    monkeypatch.setattr(hub, "_download", offline)
    assert least_cosine(encoded("some/model"), np.array(EXPECTED["text"]["distilbert"])) > 0.99999


def test_a_model_of_format_2_keeps_the_features_that_it_was_trained_on():
    recipes = {name: recipe_of_format_2(Pretrained.find(str(FOLDER / name))) for name in EXPECTED["text"]}
    assert recipes["e5-small"].prompt == "" and recipes["roberta-pad-3"].first_position == 2
    assert recipes["normalise-then-relu"].layers == [["3_Dense", "Identity", False]]
