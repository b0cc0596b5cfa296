"""Choices between two answers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ifnoise_jax import audit_labels, load_run
from ifnoise_jax.audit.tasks.pairs.features import choice_findings, pair_groups
from ifnoise_jax.audit.tasks.pairs.reading import PairTexts
from tests.tasks.made import answer_pairs

TABLE, TRUTH = answer_pairs()
IS_A = TABLE["label"] == "a"
CHOSEN_FIRST = TABLE[["prompt"]].assign(
    chosen=TABLE["a"].where(IS_A, TABLE["b"]), rejected=TABLE["b"].where(IS_A, TABLE["a"])
)


def doubts(run):
    return run.issues.astype({"id": int}).sort_values("id")["error_probability"].to_numpy()


def test_the_order_of_the_two_answers_changes_nothing(tmp_path):
    run = audit_labels(TABLE, "label", task="pairs", pair=["a", "b"], encoder="none", out=tmp_path / "a")
    other = audit_labels(CHOSEN_FIRST, task="pairs", encoder="none", out=tmp_path / "b")
    assert doubts(run) == pytest.approx(doubts(other), abs=1e-4)
    is_wrong = TABLE["label"] != TRUTH
    assert is_wrong[np.argsort(-doubts(run))[: is_wrong.sum()]].mean() > 0.7
    swapped = TABLE.rename(columns={"a": "b", "b": "a"})
    assert np.mean(run.predict(TABLE) == TRUTH) > 0.9 and (run.predict(swapped) != run.predict(TABLE)).all()
    assert run.predict_proba(TABLE)["a"].to_numpy() == pytest.approx(
        run.predict_proba(swapped)["b"], abs=1e-4
    )


def test_two_equal_answers_are_judged_alike_whichever_was_chosen(tmp_path):
    twins = TABLE.assign(b=TABLE["b"].mask(TABLE.index < 10, TABLE["a"]))
    first, second = (
        audit_labels(
            twins.assign(label=TABLE["label"].mask(TABLE.index < 10, side)),
            "label",
            task="pairs",
            pair=["a", "b"],
            encoder="none",
            out=tmp_path / side,
        )
        for side in "ab"
    )
    assert doubts(first) == pytest.approx(doubts(second), abs=1e-6)


def test_chat_messages_come_back_as_they_were_but_for_the_reviewed_choices(ifnoise):
    def chat(prompt, answer):
        return [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]

    lines = [
        {
            "chosen": chat(prompt, chosen),
            "rejected": chat(prompt, rejected),
            "score_chosen": 8,
            "score_rejected": 3,
        }
        for prompt, chosen, rejected in CHOSEN_FIRST.to_numpy()
    ]
    Path("data.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    ifnoise("train", "data.jsonl", "--task", "pairs", "--encoder", "none", "--out", "run")
    load_run("run").review({"1": "rejected", "2": "Chosen", "3": "tie"})
    ifnoise("export", "run", "--out", "out.jsonl", "--changes", "reviewed")
    first, second, third, *rest = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert (first["chosen"], first["score_chosen"]) == (lines[0]["rejected"], 3) and not third["keep"]
    assert [{name: line[name] for name in lines[0]} for line in (second, *rest)] == [lines[1], *lines[3:]]
    ifnoise(
        "train", "out.jsonl", "--task", "pairs", "--encoder", "none", "--out", "again", "--reviews", "run"
    )
    assert load_run("again").metrics["reviewed"] == 3


def test_reviews_gold_rows_predictions_and_new_batches(tmp_path):
    table = TABLE.assign(gold=TRUTH.where(TABLE.index % 4 == 0))
    model = {"reward": pd.DataFrame({"predicted_label": TRUTH})}
    flags = {"task": "pairs", "pair": ["a", "b"], "encoder": "none", "test": TABLE.assign(label=TRUTH)}
    run = audit_labels(table, "label", gold="gold", predictions=model, out=tmp_path / "run", **flags)
    queue = run.queue
    metrics = run.review(queue.assign(true_label=TRUTH[queue["id"].astype(int) - 1].to_numpy())).metrics
    low, high = metrics["wrong_share_interval"]
    assert low < np.mean(TABLE["label"] != TRUTH) < high and metrics["test_accuracy"] > 0.9
    exported = run.export()
    assert np.mean(exported["chosen"] == TABLE["a"].where(TRUTH == "a", TABLE["b"])) > 0.95
    batch, truth = answer_pairs(100, seed=1)
    flagged = run.check(batch, out=tmp_path / "batch").issues.query("flagged")["id"].astype(int) - 1
    assert len(flagged) > 5 and (batch["label"] != truth)[flagged].mean() > 0.7


def test_cycles_leanings_and_shared_answers():
    texts = PairTexts(["q"] * 4, list("abca"), list("bcad"))
    (cycle,) = choice_findings(texts, np.zeros(4, int), True)
    assert cycle.startswith("3 choices lie on cycles")
    names = [f"{row}" for row in range(40)]
    texts = PairTexts(names, [f"long {row // 2}" for row in range(40)], names)
    assert [each.split(" answer")[0] for each in choice_findings(texts, np.zeros(40, int), True)] == [
        "The longer",
        "The first",
    ]
    assert pair_groups(texts, []).tolist() == [row // 2 for row in range(40)]
