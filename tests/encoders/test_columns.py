import datetime

import jax
import numpy as np
import pandas as pd
import pytest

from ifnoise_jax import InputError, audit_labels
from ifnoise_jax.audit.encoders import choosing, sentences
from ifnoise_jax.audit.encoders.interface import Encoded, Encoder, Kind
from ifnoise_jax.audit.encoders.kinds import KINDS
from ifnoise_jax.audit.encoders.sentences import SentenceEncoder
from ifnoise_jax.audit.inputs.options import DataOptions
from ifnoise_jax.audit.loading.training_data import read_own
from ifnoise_jax.models.bert import load_bert
from ifnoise_jax.models.hub import Pretrained
from tests.helpers import TOPICS, tickets
from tests.stand_ins import tiny_bert

TABLE = pd.DataFrame(tickets())
WORDS = " ".join(TOPICS.values()).split()
SIZE = TABLE["size"].to_numpy()


def read(cells, **flags):
    data = read_own(
        pd.DataFrame({"x": list(cells), "label": TABLE["label"]}), DataOptions(label=["label"], **flags)
    )
    return data.columns["x"], data.features.dense


@pytest.mark.parametrize(
    "spell, note",
    [
        (lambda size: f"{size + 5:.2f} kg", "numbers, in 'kg'"),
        (lambda size: f"USD {size + 5:.2f}", "numbers, in 'usd'"),
        (lambda size: f"{datetime.timedelta(hours=size + 5)}"[:7], "times"),
        (
            lambda size: f"{datetime.datetime(2024, 1, 1, 11) + datetime.timedelta(hours=size):%I:%M:%S %p}",
            "times",
        ),
        (lambda size: np.array([size, 1, -size]), "vectors of 3 numbers"),
        (lambda size: f"[{size}, 1, {-size}]", "vectors of 3 numbers"),
    ],
)
def test_each_spelling_gives_the_same_standard_scores(spell, note):
    found, values = read(map(spell, SIZE))
    assert found == note and np.corrcoef(values[:, 0], SIZE)[0, 1] > 0.9999


@pytest.mark.parametrize("far", [1, 30])
def test_far_dates_do_not_swamp_the_rest(far):
    note, values = read(
        ["9999-12-31"] * far + list(pd.date_range("2024-01-01", periods=90 - far).strftime("%Y-%m-%d"))
    )
    assert note.startswith(f"dates, {far} ") and values[far:, 0].std() == pytest.approx(1, abs=0.05)


def test_a_flag_overrides_the_kind():
    with pytest.raises(InputError, match="looks like an id.*--kind"):
        read(range(90))
    assert read(range(90), kind=["x=numbers"])[0] == "numbers"
    assert read([7, 8, 9] * 30, kind=["x=categories"])[0] == "3 categories"
    with pytest.raises(InputError, match="holds no dates"):
        read(SIZE, kind=["x=dates"])


def test_a_hidden_index_is_no_feature(tmp_path):
    TABLE[["size", "label"]].sample(frac=1, random_state=0).to_parquet(tmp_path / "a.parquet")
    data = read_own(tmp_path / "a.parquet", DataOptions(label=["label"]))
    assert list(data.columns) == ["size", "label"] and "index" in data.notes[0]


@pytest.mark.parametrize(
    "topics, joiner",
    [
        (TOPICS, " "),
        ({"a": "रोटी चाय दाल", "b": "गाड़ी रेल यात्रा", "c": "पैसा बैंक खाता"}, " "),
        ({"a": "ข้าว น้ำชา ขนม", "b": "รถไฟ ตั๋ว สถานี", "c": "เงิน ธนาคาร บัญชี"}, ""),
    ],
)
def test_every_script_is_learnt_without_a_network(topics, joiner, tmp_path):
    table = pd.DataFrame(tickets(150, topics, joiner)).drop(columns="size")
    run = audit_labels(table[:90], "label", test=table[90:], out=tmp_path)
    assert run.metrics["test_accuracy"] > 0.95 and "No pretrained text encoder" in run.metrics["findings"][0]


def test_an_encoder_is_added_without_editing_the_package(monkeypatch, tmp_path, no_fitting):
    def fit(column):
        return (
            Encoder(column.name, "colours", "colours")
            if column.cells.str.fullmatch("#[0-9a-f]{6}").all()
            else None
        )

    def encode(encoder, column):
        return Encoded(np.float32([list(bytes.fromhex(cell[1:])) for cell in column.cells]) / 50)

    monkeypatch.setitem(KINDS, "colours", Kind(fit, encode))
    table = pd.DataFrame(
        {"paint": [f"#{90 * (row % 3) + row // 3:02x}0000" for row in range(90)], "label": TABLE["label"]}
    )
    run = audit_labels(table, "label", out=tmp_path)
    assert run.metrics["columns"]["paint"] == "colours" and (run.predict(table) == table["label"]).all()


@pytest.fixture
def bert(tmp_path, monkeypatch):
    monkeypatch.setenv("IFNOISE_CACHE", str(tmp_path / "cache"))
    return tiny_bert(tmp_path / "bert", WORDS)


def test_packed_texts_get_the_vectors_that_they_get_alone_and_are_cached(bert, monkeypatch):
    encoder, texts = (
        SentenceEncoder(Pretrained.find(str(bert))),
        ["parcel late", "crash " * 30, "", "card error login"],
    )
    vectors, cut = encoder.encode(texts)
    module, variables = load_bert(encoder.config, encoder.source.tensors(), 0)
    for text, vector in zip(texts, vectors, strict=True):
        ids = np.array([encoder.tokenizer.encode(text).ids])
        alone = np.asarray(jax.jit(module.apply)(variables, ids, 0 * ids))[0].mean(0)
        np.testing.assert_allclose(vector, alone / np.linalg.norm(alone), atol=1e-5)
    monkeypatch.setattr(sentences, "load_bert", None)
    assert cut == 1 and (encoder.encode(texts[::-1])[0] == vectors[::-1]).all()


def test_a_run_names_its_encoder_and_notices_when_it_changes(bert, tmp_path, no_fitting):
    table = TABLE.assign(text=[TABLE["text"][0] * 3, *TABLE["text"][1:]])
    run = audit_labels(table, "label", encoder=bert, out=tmp_path / "run")
    assert str(bert) in run.metrics["columns"]["text"] and "first 12 tokens" in run.metrics["findings"][0]
    assert np.mean(run.predict(table) == table["label"]) > 0.95
    (bert / "sentence_bert_config.json").write_text('{"max_seq_length": 5}')
    with pytest.raises(InputError, match="has changed"):
        run.predict(table)
    with pytest.raises(InputError, match="could not get no/such"):
        audit_labels(table, "label", encoder="no/such", out=tmp_path / "other")


def test_the_language_chooses_the_default_encoder(bert, monkeypatch):
    monkeypatch.setattr(choosing, "ENGLISH", str(bert))
    assert choosing.default_text_encoder(["Parcel late, refund card xyz"]).name == str(bert)
    assert choosing.default_text_encoder(["Das Paket ist late"]).name == choosing.MULTILINGUAL
