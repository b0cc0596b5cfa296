"""Fine-tuning, on tiny encoders with random weights."""

import json

import chex
import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import load_file
from scipy.special import softmax
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from ifnoise_jax import InputError, audit_labels, load_run
from ifnoise_jax.audit.commands.predict import Predictor
from ifnoise_jax.audit.finetuning import backbone, budget, fitting, recipe, texts
from ifnoise_jax.audit.finetuning.casing import with_capitals
from ifnoise_jax.audit.finetuning.choosing import Pooling
from ifnoise_jax.audit.finetuning.sequences import Sequences
from ifnoise_jax.audit.inputs.previews import Previews
from ifnoise_jax.audit.store.state import load_state
from ifnoise_jax.audit.tasks.classes.task import ClassTask
from ifnoise_jax.models.bert import load_bert
from ifnoise_jax.models.hub import Pretrained
from tests.helpers import TOPICS, tickets
from tests.stand_ins import tiny_bert, tiny_dinov2
from tests.tasks.made import FILLERS, NAMES, of_words, sentences

WORDS = " ".join([*TOPICS.values(), *FILLERS, *NAMES["PER"], *NAMES["LOC"]]).lower().split()


@pytest.fixture
def quick(monkeypatch):
    """Two folds, a rate that suits random weights, and a network that is always kept."""
    monkeypatch.setattr(budget, "_TOKENS_FOR_THREE_FOLDS", 0)
    monkeypatch.setattr(budget, "_MOST_EPOCHS", 12)
    monkeypatch.setattr(fitting, "_RATE", 1e-2)
    monkeypatch.setattr(texts, "_SLOW_HEAD_RATE", 0.1)
    monkeypatch.setattr(backbone.Backbone, "head_rate", 0.1)
    monkeypatch.setattr(recipe, "chosen_teacher", lambda *held_out: Pooling(0.25, 0.75))
    monkeypatch.setattr(recipe, "chosen_blend", lambda *held_out: Pooling(0.9, 0.1))


@pytest.fixture
def encoder(tmp_path):
    return tiny_bert(tmp_path / "bert", WORDS, longest=24)


def test_capitals_shift_a_words_embedding_and_keep_its_pieces():
    vocabulary = {token: number for number, token in enumerate(["[UNK]", "oslo", "caf", "##e", "7"])}
    uncased = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    uncased.normalizer = normalizers.BertNormalizer(lowercase=True)
    uncased.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    words = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
    cased, table = with_capitals(uncased, words)
    text = "oslo Oslo OSLO Café 7"
    shifts = table[cased.encode(text).ids] - words[uncased.encode(text).ids]
    capital = [1, -1, 1, -1]
    expected = [[0] * 4, capital, [1, 1, -1, -1], capital, [0] * 4, [0] * 4]
    np.testing.assert_allclose(shifts / (0.5 * words.std()), expected, atol=1e-5)
    assert with_capitals(cased, table) == (cased, table)


def test_a_fit_starts_at_the_class_shares_of_its_own_rows(encoder):
    given = ["late", "refund", "error", "late"]
    task = ClassTask(["a", "b"], 4)
    network = texts.TextBackbone(budget.Reading(Pretrained.find(encoder), ["text"], 16), task)
    sequences = network.read(task, Previews(given, {"text": given}))
    lesson = fitting.Lesson.of(np.random.default_rng(0), sequences, np.arange(3), 1, np.eye(2)[[0, 0, 0, 1]])
    logits = network.logits(network.first_params(lesson.class_counts), sequences)
    np.testing.assert_allclose(softmax(logits, 1), [[0.8, 0.2]] * 4, rtol=1e-5)  # (3 + 1, 0 + 1) / 5


def test_every_example_gets_one_slot_that_reads_its_own_tokens():
    lengths = np.random.default_rng(0).integers(1, 30, 600)
    sequences = Sequences(
        lengths,
        lambda row: np.full((lengths[row], 1), row),
        lambda row: np.full((1, lengths[row]), 1 / lengths[row]),
        np.arange(601),
        64,
        8,
    )
    lines = list(sequences.lines(np.arange(600)))
    inputs, examples = sequences.batch(lines, len(lines) + 1)
    assert sorted(examples[examples >= 0]) == list(range(600))
    np.testing.assert_allclose(
        (inputs["pooling"] @ inputs["states"])[examples >= 0, 0], examples[examples >= 0], rtol=1e-5
    )


def exported_logits(folder, given):
    """As BERT's classifiers compute them, from the folder alone."""
    config = json.loads((folder / "config.json").read_text())
    tensors = load_file(folder / "model.safetensors")
    module, variables = load_bert(config, tensors, 0)
    ids = np.array([Tokenizer.from_file(str(folder / "tokenizer.json")).encode(given).ids])
    states = module.apply(variables, ids, np.ones_like(ids))[0]
    if "bert.pooler.dense.weight" in tensors:
        states = np.tanh(tensors["bert.pooler.dense.weight"] @ states[0])
    return states @ tensors["classifier.weight"].T + tensors["classifier.bias"], config


def own_logits(run):
    predictor = Predictor(run)
    state = load_state(run)
    return predictor.backbone.logits(
        predictor.network.params, predictor.backbone.read(state.task, state.previews)
    )


def test_a_fine_tuned_run_predicts_checks_refits_and_exports(ifnoise, refused, tmp_path, quick, encoder):
    table = pd.DataFrame(tickets(150)).assign(id=range(150))
    table.to_csv("rows.csv", index=False)
    flags = ["--label", "label", "--id", "id", "--encoder", encoder, "--test", "rows.csv", "--out", "run"]
    ifnoise("train", "rows.csv", *flags)
    assert "fine-tune" in refused("export", "run", "--model", "hub")
    run = load_run("run")
    run.review(run.queue[:30].assign(true_label=table["label"][run.queue["id"][:30].astype(int)].tolist()))
    before = run.metrics
    frozen = run.predict_proba(table)
    assert "on this CPU" in ifnoise("fine-tune", "run")

    run = load_run("run")
    assert run.metrics["sampled"] == before["sampled"] and run.metrics["fine_tuned"]["reviews"] == 30
    assert run.metrics["fine_tuned"]["alone"]["test_accuracy"] > 0.8
    logits = own_logits(tmp_path / "run")
    np.testing.assert_allclose(
        run.predict_proba(table),
        softmax(0.9 * logits + 0.1 * np.log(frozen.to_numpy() + 1e-30), 1),
        atol=0.02,
    )
    assert run.metrics["test_accuracy"] == np.mean(run.predict(table) == table["label"])
    assert run.check(table[:40], out="batch").metrics["rows"] == 40

    assert "Alone, its test accuracy" in ifnoise("export", "run", "--model", "hub")
    theirs, config = exported_logits(tmp_path / "hub", table["text"][3])
    np.testing.assert_allclose(theirs, logits[3], atol=5e-3)
    assert list(config["id2label"].values()) == run.classes
    assert "no empty folder" in refused("export", "run", "--model", "hub")

    run.review(run.queue[:10].assign(true_label=table["label"][run.queue["id"][:10].astype(int)].tolist()))
    assert any("has not learnt from the last" in each for each in run.metrics["findings"])
    np.testing.assert_array_equal(own_logits(tmp_path / "run"), logits)
    ifnoise("train", "rows.csv", *flags, "--overwrite")
    assert not list((tmp_path / "run").glob("network.*"))


def test_the_last_stage_sees_no_held_out_review_and_moves_the_weights_by_its_share(
    tmp_path, quick, encoder, monkeypatch
):
    table = pd.DataFrame(tickets(90))
    run = audit_labels(table, "label", encoder=encoder, out=tmp_path / "run")
    run.review({str(row + 1): table["label"][row] for row in range(20)})
    fits = {}

    def recorded(network, params, sequences, lesson, folder, advance):
        after = fitting.fitted(network, params, sequences, lesson, folder, advance)
        rows = {row for line in lesson.lines for row in line}
        fits[folder.name] = params, after, rows
        return after

    monkeypatch.setattr(recipe, "fitted", recorded)
    monkeypatch.setattr(recipe, "chosen_last_stage", lambda *held_out: 0.25)
    assert run.fine_tune().metrics["fine_tuned"]["last_stage"] == 0.25
    for fold in range(3):
        assert fits[f"last{fold}"][2] == fits[f"teacher{fold}"][2] & set(range(20))
    assert not fits["last0"][2] & fits["last1"][2]
    before, after, _ = fits["last2"]
    chex.assert_trees_all_equal(before, fits["teacher2"][1])
    expected = jax.tree.map(lambda one, other: 0.75 * one + 0.25 * other, before, after)
    chex.assert_trees_all_close(Predictor(run.folder).network.params, expected, atol=1e-5)


def test_a_text_is_read_with_its_terms_marked_and_the_export_says_how(ifnoise, tmp_path, quick, encoder):
    table = pd.DataFrame(tickets(90))[["text", "label"]]
    words = table["text"].str.split()
    table = table.assign(cause=words.str[0], effect=words.str[-1])
    run = audit_labels(table, "label", encoder=encoder, out=tmp_path / "run", fine_tune=True)
    said = ifnoise("export", "run", "--model", "hub")
    row = next(row for row, each in enumerate(words) if each.count(each[-1]) == 1)
    first, *middle, last = words[row]
    text = " ".join(["[", first, "]", *middle, "{", last, "}"])
    state = load_state(run.folder)
    given = Predictor(run.folder).backbone._inputs(state.task, state.previews, row)
    assert given == [[text, f"{first} ; {last}"]]
    config = json.loads((tmp_path / "hub/config.json").read_text())
    assert config["input_form"] == (
        "'text' as text (with the first 'cause' between '[ ' and ' ]' and the first 'effect' between "
        "'{ ' and ' }'), and 'cause' then 'effect', joined by ' ; ', as text_pair"
    )
    assert config["input_form"] in " ".join(said.split())


def test_a_killed_run_continues_and_one_that_does_not_help_keeps_its_model(
    tmp_path, quick, encoder, monkeypatch
):
    table = pd.DataFrame(tickets(90))
    run = audit_labels(table, "label", encoder=encoder, out=tmp_path / "run")
    frozen = run.predict_proba(table)
    run.fine_tune()
    whole = run.predict_proba(table)
    fits = []

    def dies_once(*given):
        fits.append(given[4].name)
        if len(fits) == 2:
            raise KeyboardInterrupt
        return fitting.fitted(*given)

    monkeypatch.setattr(recipe, "fitted", dies_once)
    with pytest.raises(KeyboardInterrupt):
        run.fine_tune()
    pd.testing.assert_frame_equal(run.fine_tune().predict_proba(table), whole)
    assert fits == ["teacher0", "teacher1", "teacher1", "teacher2"]

    monkeypatch.setattr(recipe, "chosen_blend", lambda *held_out: None)
    assert any("did not help" in each for each in run.fine_tune().metrics["findings"])
    pd.testing.assert_frame_equal(run.predict_proba(table), frozen)
    assert not list(run.folder.glob("network.*"))


def test_what_cannot_be_fine_tuned_is_refused_at_once(tmp_path, encoder, no_fitting, monkeypatch):
    table = pd.DataFrame(tickets(60))
    with pytest.raises(InputError, match="no pretrained encoder"):
        audit_labels(table, "label", encoder="none", out=tmp_path / "words", fine_tune=True)
    monkeypatch.setattr(budget, "_SECONDS_A_TOKEN", 1e3)
    with pytest.raises(InputError, match="hours on this CPU"):
        audit_labels(table, "label", encoder=encoder, out=tmp_path / "long", fine_tune=True)


@pytest.mark.slow
def test_words_and_tags_on_pairs_of_texts(tmp_path, quick, encoder, monkeypatch):
    monkeypatch.setattr(budget, "_MOST_EPOCHS", 60)  # random weights learn single words slowly
    rows = sentences(100, missing=0)
    table = pd.DataFrame({"tokens": of_words(rows, 0), "tags": of_words(rows, 1)})
    run = audit_labels(
        table, "tags", task="tokens", encoder=encoder, test=table, out=tmp_path / "words", fine_tune=True
    )
    assert run.export_model(tmp_path / "tagger")["alone"]["test_f1"] > 0.8
    theirs, _ = exported_logits(tmp_path / "tagger", " ".join(table["tokens"][0]))
    np.testing.assert_allclose(theirs[1:-1], own_logits(run.folder)[: len(rows[0])], atol=1e-3)
    assert (
        np.mean([list(said) == tags for said, tags in zip(run.predict(table), table["tags"], strict=True)])
        > 0.8
    )

    table = pd.DataFrame(tickets(120)).assign(title=lambda rows: rows["text"].str[:-12])
    run = audit_labels(
        table, "label", task="tags", encoder=encoder, test=table, out=tmp_path / "tags", fine_tune=True
    )
    about = run.export_model(tmp_path / "tagging")
    assert about["columns"] == ["text", "title"] and about["alone"]["test_f1"] > 0.7
    assert (
        json.loads((tmp_path / "tagging/config.json").read_text())["problem_type"]
        == "multi_label_classification"
    )


@pytest.mark.slow
def test_images(tmp_path, quick):
    generator = np.random.default_rng(0)
    for number in range(60):
        (folder := tmp_path / "photos" / "rgb"[number % 3]).mkdir(parents=True, exist_ok=True)
        pixels = generator.integers(0, 120, (28, 28, 3)) + 120 * (np.arange(3) == number % 3)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
    photos = tmp_path / "photos"
    run = audit_labels(
        photos,
        encoder=tiny_dinov2(tmp_path / "dino"),
        image_size=28,
        test=photos,
        out=tmp_path / "run",
        fine_tune=True,
    )
    assert run.export_model(tmp_path / "hub")["alone"]["test_accuracy"] > 0.9
    assert sorted(run.predict(photos)) == sorted("rgb" * 20)
    assert load_file(tmp_path / "hub/model.safetensors")["classifier.weight"].shape == (3, 128)


@pytest.mark.parametrize("task", ["ratings", "pairs"])
def test_ratings_and_pairs(task, tmp_path, quick, encoder):
    made = pd.DataFrame(tickets(150))
    stars = made["label"].map({"delivery": 1, "billing": 3, "bug": 5})
    others = np.random.default_rng(0).permutation(np.flatnonzero(stars == 3).repeat(3))
    choices = pd.DataFrame(
        {"a": made["text"], "b": made["text"][others].to_numpy(), "label": np.where(stars > 3, "a", "b")}
    )
    table, flags = {
        "ratings": (made[["text"]].assign(label=stars), {}),
        "pairs": (choices[stars != 3], {"pair": ["a", "b"]}),
    }[task]
    run = audit_labels(table, "label", task=task, encoder=encoder, test=table, out=tmp_path / "run", **flags)
    run.review({str(row + 1): str(table["label"].iloc[row]) for row in range(12)}).fine_tune()
    alone = run.export_model(tmp_path / "hub")["alone"]
    assert load_file(tmp_path / "hub/model.safetensors")["classifier.weight"].shape[0] == 1
    if task == "ratings":
        # So tiny a network learns signs and no sizes, so this checks only that the stored blend is used.
        error = np.sqrt(np.mean((run.predict(table).astype(float) - stars) ** 2))
        assert error == pytest.approx(run.metrics["test_error"], abs=1e-3) and error != alone["test_error"]
    else:
        assert alone["test_accuracy"] > 0.8 and np.mean(run.predict(table) == table["label"]) > 0.8
