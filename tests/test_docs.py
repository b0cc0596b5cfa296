"""The manual's examples run, and its figures are those in experiments/results."""

import re
import shlex

import numpy as np
import pytest

from experiments.document import current_pages
from ifnoise_jax.audit.review import server
from tests.helpers import ROOT, blobs, feature_columns, flipped, read_rows, write_table


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert found
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/library.md",
        "docs/own-data.md",
        "docs/own-loop.md",
        "docs/own-models.md",
        "docs/ratings-and-pairs.md",
        "docs/review.md",
        "docs/scaling.md",
        "docs/tags-and-tokens.md",
        "docs/true-rates.md",
    ],
)
def test_the_python_examples_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = "\n".join(blocks(page, "python"))
    assert "assert " in program
    exec(program, {})


@pytest.mark.slow
def test_the_readmes_commands(ifnoise, monkeypatch):
    served = []
    monkeypatch.setattr(server, "serve", lambda session, *rest: served.append(session.overview()))
    features, truth = blobs()
    columns = {"ticket": [f"T{row}" for row in range(240)], **feature_columns(features)}
    write_table("tickets.csv", {**columns, "topic": flipped(truth)})
    write_table("new.csv", columns)
    commands = [
        line
        for block in blocks("README.md", "sh")
        for line in block.splitlines()
        if line.startswith("ifnoise ")
    ]
    printed = [ifnoise(*shlex.split(command, comments=True)[1:]) for command in commands]
    assert "report.html" in printed[0] and served[0]["waiting"] == 100
    predicted = read_rows("predicted.csv")
    assert (
        predicted[0]["id"] == "T0"
        and np.mean([int(row["predicted_label"]) for row in predicted] == truth) > 0.97
    )


def test_the_figures_are_current():
    for path, text in current_pages().items():
        assert path.read_text("utf-8") == text, "run python -m experiments.document"
