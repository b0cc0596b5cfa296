import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from ifnoise_jax import audit_labels, core
from ifnoise_jax.label_models import confusion
from ifnoise_jax.label_models.blocks import Block
from ifnoise_jax.label_models.confusion import ConfusionModel
from ifnoise_jax.label_models.dawid_skene import DawidSkeneModel
from ifnoise_jax.label_models.em import fit_noise_model
from ifnoise_jax.label_models.interface import Params
from ifnoise_jax.label_models.vote_weights import vote_trust, vote_weights
from ifnoise_jax.label_models.votes import label_model_for
from ifnoise_jax.rows.labels import Votes
from tests.helpers import blobs, distributions, feature_columns


@given(distributions, distributions, st.floats(0, 100), st.floats(0.1, 100))
def test_shrinking_stays_between_the_counts_and_the_prior(seen, prior, total, strength):
    shrunk = np.asarray(core.shrunk_share(total * seen, total, prior, strength))
    assert shrunk.sum() == pytest.approx(1, abs=1e-5)
    assert (np.minimum(seen, prior) - 1e-6 <= shrunk).all() and (
        shrunk <= np.maximum(seen, prior) + 1e-6
    ).all()


def test_dawid_skene_worked_by_hand(monkeypatch):
    monkeypatch.setattr(confusion, "_RATE_SHRINKAGE", 0)
    # Both true classes get four votes, one of them wrong, and both wrong ones are the second annotator's.
    model = DawidSkeneModel.of(Votes.from_columns(np.array([[0, 0], [0, 1], [1, 1], [1, 0]])), 2)
    classes, truth = np.arange(2)[:, None], np.eye(2)[[0, 0, 1, 1]].T
    params = model.update(Params((), (1.0, 1.0, 4.0, 2.0)), model.statistics(classes, truth))
    rate = params.summary.noise_rate
    shared = (1 + 1) / (4 + 1 / rate)
    entries = []
    for hits in (4, 2):
        skill = (hits + 4 * (1 - rate)) / (4 + 4)
        right, wrong = (1 - shared) * skill / (1 - rate), shared * (1 - skill) / rate
        entries.append((hits / 2 + 2 * right / (right + wrong)) / (2 + 2))
    first, second = entries
    found = np.exp(model.log_likelihood(params, classes, rate))[:, 1]
    np.testing.assert_allclose(found, [first * (1 - second), (1 - first) * second], 1e-5)


@pytest.mark.parametrize("kind", [ConfusionModel, DawidSkeneModel])
def test_statistics_add_up_and_a_jitted_step_gives_the_batchs_likelihood(kind):
    truth, classes = np.arange(60) % 3, np.arange(3)[:, None]
    model = kind.of(crowd(truth, [0.5, 0.7, 0.9, 0.95]), 3)
    posterior = np.float32(0.7 * np.eye(3)[truth] + 0.1).T
    batch = model.update(model.init(), model.statistics(classes, posterior))

    online = model.init()
    for rows in (slice(25), slice(25, None)):
        part = model.take(rows)

        @jax.jit
        def step(params, posterior, part=part):
            return part.update(params, part.statistics(jnp.asarray(classes), posterior), decay=1.0)

        online = step(online, posterior[:, rows])
    found = jax.jit(lambda params: model.log_likelihood(params, jnp.asarray(classes), 0.2, posterior))(online)
    np.testing.assert_allclose(found, model.log_likelihood(batch, classes, 0.2, posterior), atol=1e-4)


def crowd(truth, accuracies, votes_a_row=3, classes=3):
    generator, row = np.random.default_rng(0), np.repeat(np.arange(len(truth)), votes_a_row)
    annotator = generator.random((len(truth), len(accuracies))).argsort(1)[:, :votes_a_row].ravel()
    right = generator.random(len(row)) < np.asarray(accuracies)[annotator]
    label = np.where(right, truth[row], (truth[row] + generator.integers(1, classes, len(row))) % classes)
    return Votes(row, annotator, label, len(truth), len(accuracies))


def test_busy_annotators_who_nearly_always_say_one_thing_do_not_outvote_a_careful_one():
    generator, truth = np.random.default_rng(0), np.arange(900) % 2
    careful = truth[:, None] ^ (generator.random((900, 2)) < 0.1)
    votes = Votes.from_columns(np.column_stack([careful, generator.random((900, 3)) < 0.15]).astype(int))
    block = Block.whole([np.zeros((900, 2))], [label_model_for(votes, 2)])
    assert np.mean(votes.commonest() == truth) < 0.72
    assert np.mean(fit_noise_model(block).posterior(block).argmax(0) == truth) > 0.87


@pytest.mark.parametrize("with_features", [True, False])
def test_a_crowd_beats_its_majority_and_its_weak_members_are_found(with_features, tmp_path):
    features, truth = blobs(500, gap=1.5)
    votes = crowd(truth, accuracies := np.linspace(0.35, 0.98, 12))
    lines = pd.DataFrame(
        {"id": votes.row, "who": [f"w{number:02}" for number in votes.annotator], "label": votes.label}
    )
    items = pd.DataFrame(
        {"id": range(500), **(feature_columns(features) if with_features else {}), "truth": truth}
    )
    run = audit_labels(items, "label", id="id", votes=lines, annotator="who", truth="truth", out=tmp_path)
    assert run.metrics["suggested_accuracy"] > 1 - run.metrics["flipped_share"] + 0.04
    found = run.annotators.sort_values("annotator")
    assert spearmanr(found["suspected_accuracy"], accuracies)[0] > 0.9 and found["labels"].sum() == 1500
    assert found[["accuracy", "accuracy_low", "accuracy_high"]].isna().all(axis=None)
    found = run.review({name: truth[int(name)] for name in run.queue["id"]}).annotators.sort_values(
        "annotator"
    )
    assert np.sum((found["accuracy_low"] <= accuracies) & (accuracies <= found["accuracy_high"])) >= 10
    assert "w00" in (tmp_path / "report.html").read_text("utf-8")


def test_rules_that_give_one_label_or_abstain_do_not_collapse(tmp_path):
    features, truth = blobs(500, gap=4)
    generator = np.random.default_rng(0)
    fires = generator.random((500, 6)) < np.where(truth[:, None] == np.arange(6) % 3, 0.5, 0.05)
    rules = {f"rule{number}": np.where(fires[:, number], str(number % 3), "") for number in range(6)}
    table = pd.DataFrame({**feature_columns(features), **rules})
    first, second = (
        audit_labels(table, list(order), out=tmp_path / next(iter(order)))
        for order in (list(rules), list(rules)[::-1])
    )
    assert np.mean(first.predict(table) == truth.astype(str)) > 0.97
    assert first.issues.equals(second.issues) and first.annotators.equals(second.annotators)


def test_only_a_rule_too_broad_for_its_class_is_discounted():
    truth, generator = np.arange(3000) % 5, np.random.default_rng(0)
    narrow = generator.random((3000, 10)) < 0.4 * (truth[:, None] == np.arange(10) % 5)
    columns = np.column_stack(
        [np.where(generator.random(3000) < 0.8, 0, -1), np.where(narrow, np.arange(10) % 5, -1)]
    )
    votes = Votes.from_columns(columns)
    trust = vote_trust(votes, vote_weights(votes, 5), 5)
    assert trust[votes.annotator == 0].max() < 0.2 and trust[votes.annotator > 0].min() == 1
