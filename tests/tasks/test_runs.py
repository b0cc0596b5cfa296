"""The whole product on tags and on tokens."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ifnoise_jax import InputError, audit_labels, load_run
from ifnoise_jax.audit.store.state import load_state
from tests.helpers import column, metrics_of, read_rows
from tests.tasks.made import joined, of_words, read_conll, sentences, tagged_rows, write_conll
from tests.tasks.test_reading import ROWS, TAGS, given, read, span_files

PLAIN = ("--encoder", "none")


def test_tags_from_training_to_export(ifnoise, refused):
    table, new = tagged_rows(300), tagged_rows(80, seed=1)
    joined(table, "; ").to_csv("a.csv", index=False)
    joined(new, "; ").to_csv("new.csv", index=False)
    printed = ifnoise(
        "train",
        "a.csv",
        "--task",
        "tags",
        "--label",
        "tags",
        "--id",
        "id",
        "--truth",
        "truth",
        "--test",
        "new.csv",
        "--out",
        "run",
    )
    run, truth = load_run("run"), dict(zip(table["id"], table["truth"], strict=True))
    assert (
        "300 rows with 3 tags" in printed
        and run.metrics["test_macro_f1"] > 0.95
        and run.metrics["estimated_wrong_share"] is None
    )
    missed = {(row.id, tag, "add") for row in table.itertuples() for tag in set(row.truth) - set(row.tags)}
    flagged = set(run.issues.query("flagged")[["id", "tag", "action"]].itertuples(index=False))
    assert len(flagged & missed) > 0.85 * len(flagged | missed) and set(run.issues["id"]) == set(truth)
    assert (
        run.transition_matrix["missing_rate"].between(0.1, 0.3).all()
        and "suspected errors" in Path("run/report.html").read_text()
    )

    with pytest.raises(InputError, match="'biling' for the id 'T1' cannot be read"):
        run.review({"T1": "biling"})
    queue = run.queue
    queue.assign(true_label=[", ".join(truth[each]).upper() or "none" for each in queue["id"]]).to_csv(
        "done.csv", index=False
    )
    assert "have a wrong or missing tag" in ifnoise("review", "run", "--answers", "done.csv")
    low, high = run.metrics["wrong_share_interval"]
    assert (
        run.metrics["reviewed"] == 100
        and low <= run.metrics["flipped_share"] <= high
        and run.metrics["test_macro_f1"] > 0.95
    )

    ifnoise("predict", "run", "new.csv", "--out", "said.csv", "--probabilities")
    said = read_rows("said.csv")
    assert (
        column(said, "predicted_label") == [*map(";".join, run.predict(new))]
        and "probability_billing" in said[0]
    )
    assert np.mean(run.predict(new) == new["truth"]) > 0.9
    ifnoise("export", "run", "--out", "clean.csv")
    assert (
        np.mean(np.array(column(read_rows("clean.csv"), "corrected_label")) == joined(table, ";")["truth"])
        > 0.96
    )
    assert "holds a tag for each word" in refused("predict", "run", "new.csv", "--out", "said.conll")

    new.at[0, "tags"] = ["refunds"]
    batch = run.check(new, truth="truth", out="batch")
    assert batch.metrics["suggested_f1"] > batch.metrics["given_f1"] + 0.05 and "no class 'refunds'" in str(
        batch.metrics["findings"]
    )
    assert "refunds" not in set(batch.issues.query("flagged")["tag"])


def test_columns_of_tags_come_back_as_columns_and_answers_follow_their_rows(tmp_path):
    table = tagged_rows()
    table = table[["x0", "x1", "x2"]].assign(
        **{tag: [int(tag in own) for own in table["tags"]] for tag in TAGS}
    )
    run = audit_labels(table, TAGS, task="tags", out=tmp_path / "run").review(
        {"1": [], "2": ["shipping", "account"]}
    )
    corrected = [f"corrected_{tag}" for tag in TAGS]
    assert run.export()[corrected][:2].to_numpy().tolist() == [[0, 0, 0], [1, 0, 1]]
    again = audit_labels(table[::-1], TAGS[::-1], task="tags", out=tmp_path / "run", overwrite=True)
    assert again.export().query("weight == 1")[corrected][-2:].to_numpy().tolist() == [[1, 0, 1], [0, 0, 0]]
    again.review({"150": ["billing"]}, reviewer="Bo")
    assert again.conflicts["answers"][0].startswith("(none) (")


def test_votes_and_predictions_judge_tags_with_no_features(tmp_path):
    table, generator = tagged_rows(200)[["id", "tags", "truth"]], np.random.default_rng(3)
    truth = np.array([[tag in own for tag in TAGS] for own in table["truth"]])
    votes = pd.concat(
        table.assign(
            who=name, tags=[[tag for tag in own if generator.random() > missing] for own in table["truth"]]
        )
        for name, missing in (("a", 0.1), ("b", 0.3), ("c", 0.6))
    )
    run = audit_labels(
        votes, "tags", task="tags", id="id", annotator="who", truth="truth", out=tmp_path / "votes"
    )
    assert run.annotators["annotator"].tolist() == [*"cba"] and run.annotators["for"][0] == "(none)"
    assert run.metrics["suggested_f1"] > run.metrics["given_f1"]
    run.review(
        run.queue.assign(true_label=run.queue["id"].map(dict(zip(table["id"], table["truth"], strict=True))))
    )
    assert (
        run.annotators["accuracy_low"][0]
        <= np.mean(votes.query("who == 'c'")["tags"] == table["truth"])
        <= run.annotators["accuracy_high"][0]
    )
    probs = 0.05 + 0.85 * truth + 0.05 * generator.random(truth.shape)
    for number, predictions in enumerate(
        (probs, pd.DataFrame(probs, columns=TAGS).assign(id=table["id"])[::-1], table["truth"].tolist())
    ):
        run = audit_labels(
            table,
            "tags",
            task="tags",
            id="id",
            truth="truth",
            predictions={"mine": predictions},
            out=tmp_path / str(number),
        )
        assert run.metrics["average_precision"] > 0.95


def test_tokens_from_training_to_export(ifnoise, refused):
    rows, new = sentences(200), sentences(40, seed=1)
    write_conll("a.conll", rows, range(3))
    write_conll("new.conll", new, (0, 2))
    ifnoise("train", "a.conll", "--truth", "3", "--test", "new.conll", *PLAIN, "--out", "run")
    run, state = load_run("run"), load_state(Path("run"))
    assert (
        run.metrics["test_f1"] > 0.98 and run.metrics["suggested_f1"] > 0.97 > 0.92 > run.metrics["given_f1"]
    )
    assert set(run.issues.query("flagged")["finding"]) == {"missed"} and run.issues["id"].nunique() == 200
    assert not np.ptp(state.tuning.fold[state.task.starts[:-1, None] + np.arange(8)], axis=1).any()
    assert "<mark>" in Path("run/report.html").read_text()
    assert [row[:3] for row in sum(read_conll("run/a_checked.conll"), [])] == sum(rows, [])

    with pytest.raises(InputError, match="cannot be read"):
        run.review({"1": "[Nobody](PER) is here"})
    queue, truth = run.queue, of_words(rows, 2)
    typed = [truth[int(row) - 1] for row in queue["id"]]
    run.review(
        queue.assign(
            true_label=[
                " ".join(tags) if "".join(tags) != "".join(of_words(rows, 1)[int(row) - 1]) else shown
                for row, tags, shown in zip(queue["id"], typed, queue["given_label"], strict=True)
            ]
        )
    )
    low, high = run.metrics["wrong_share_interval"]
    assert run.metrics["reviewed"] == 100 and low <= run.metrics["flipped_share"] <= high

    write_conll("words.txt", new, [0])
    ifnoise("predict", "run", "words.txt", "--out", "said.conll")
    assert read_conll("said.conll") == [[(word, tag) for word, _, tag in row] for row in new]
    assert run.predict(["we saw Oslo, and then Ann Lee"])[0] == [*"OO", "B-LOC", *"OOO", "B-PER", "I-PER"]
    assert run.predict_proba([["the", "Lima"]]).idxmax(axis=1).tolist() == ["O", "B-LOC"]
    Path("a.conll").unlink()
    ifnoise("export", "run", "--out", "clean.conll")
    assert read_conll("clean.conll") == [[(word, tag, tag) for word, _, tag in row] for row in rows]

    new[0][0] = "we", "B-ORG", "O"
    ifnoise("check", "run", write_conll("batch.conll", new, range(3)), "--truth", "3", "--out", "batch")
    assert metrics_of("batch")["suggested_f1"] > 0.95 and "no class 'B-ORG'" in str(
        metrics_of("batch")["findings"]
    )
    assert "takes no --method" in refused("train", "new.conll", "--method", "ce")
    assert "F1 of 'said'" in ifnoise("compare", "new.conll", "--predictions", "said.conll")


def test_votes_and_predictions_on_words(ifnoise):
    rows, generator = sentences(80), np.random.default_rng(0)
    write_conll("a.conll", rows, range(3))
    votes = [
        (row + 1, name, " ".join(tag if keeps else "O" for tag in tags))
        for row, tags in enumerate(of_words(rows, 2))
        for name, keeps in zip("abc", generator.random(3) > [0.05, 0.3, 0.7], strict=True)
    ]
    pd.DataFrame(votes, columns=["id", "who", "label"]).to_csv("votes.csv", index=False)
    ifnoise(
        "train",
        "a.conll",
        "--votes",
        "votes.csv",
        "--annotator",
        "who",
        "--truth",
        "3",
        *PLAIN,
        "--out",
        "run",
    )
    run = load_run("run")
    assert run.metrics["suggested_f1"] > run.metrics["given_f1"] + 0.05 and run.annotators[
        "annotator"
    ].tolist() == [*"cba"]
    ifnoise("export", "run", "--out", "clean.conll")
    assert np.mean([word[-1] == word[2] for row in read_conll("clean.conll") for word in row]) > 0.98
    ifnoise("predict", "run", "a.conll", "--out", "soft.jsonl", "--probabilities")
    write_conll("hard.conll", rows, (0, 2))
    ifnoise(
        "train",
        "a.conll",
        "--label",
        "2",
        "--predictions",
        "soft.jsonl",
        "hard.conll",
        *PLAIN,
        "--out",
        "other",
    )
    right = np.mean([one == other for one, other in zip(of_words(rows, 1), of_words(rows, 2), strict=True)])
    assert metrics_of("other")["opinions"]["hard"]["agrees_with_labels"] == pytest.approx(right)
    assert metrics_of("other")["opinions"]["soft"]["weight"] > 0


def test_spans_are_exported_as_their_tool_wrote_them(ifnoise):
    wanted = of_words(ROWS, 2)
    for path in span_files():
        run = audit_labels(path, task="tokens", encoder="none", out=path.stem)
        run.review(
            run.queue.assign(
                true_label=[
                    wanted[[" ".join(each) for each in of_words(ROWS, 0)].index(text)]
                    for text in run.queue["text"]
                ]
            )
        )
        ifnoise("export", path.stem, "--out", out := Path(f"clean-{path.name}"))
        assert given(read(out, task="tokens")) == wanted, path
        ifnoise("predict", path.stem, path, "--out", f"{path.stem}.csv")
        assert json.loads(read_rows(f"{path.stem}.csv")[0]["predicted_label"])


def test_suspects_go_to_label_studio_and_come_back(ifnoise):
    run = audit_labels(write_conll("a.conll", sentences()), encoder="none", out="run")
    tasks, interface = run.label_studio_tasks()
    first = tasks[0]["data"]["text"].split()[0]
    result = {"from_name": "true_label", "value": {"start": 0, "end": len(first), "labels": ["PER"]}}
    Path("back.json").write_text(
        json.dumps(
            [tasks[0] | {"annotations": [{"result": [result]}]}, tasks[1] | {"annotations": [{"result": []}]}]
        )
    )
    ifnoise("review", "run", "--answers", "back.json")
    answers = [
        each["true_label"].split()
        for each in map(json.loads, Path("run/reviews.jsonl").read_text().splitlines())
        if "answer" in each
    ]
    assert '<Label value="PER"/>' in interface and [(each[0], set(each[1:])) for each in answers] == [
        ("B-PER", {"O"}),
        ("O", {"O"}),
    ]
