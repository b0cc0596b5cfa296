import re

import numpy as np
import pandas as pd
import pytest

from examples import fine_tune_text, log_to_tensorboard, nnx_loop, reward_model, tags
from examples.check_your_loss import TestMyLoss  # noqa: F401 (pytest collects it from here)
from tests.helpers import ROOT, TOPICS, run_python, tickets
from tests.stand_ins import tiny_bert


@pytest.mark.slow
@pytest.mark.parametrize("method", ["tvd", "tv-if"])
def test_the_nnx_loop_learns_through_forty_percent_of_pair_flips(method):
    assert np.mean([nnx_loop.accuracy_with(method, seed) for seed in range(3)]) >= 0.88


@pytest.mark.slow
def test_the_pmapped_loop():
    printed = run_python(ROOT / "examples" / "pmap_loop.py", devices=4)
    assert float(re.search(r"([\d.]+)%", printed)[1]) > 88


@pytest.mark.slow
def test_the_sharded_loop_finds_the_wrong_labels():
    lines = run_python(ROOT / "examples" / "sharded_loop.py", devices=4).splitlines()
    pairs = np.array([re.findall(r"\d+", line)[1:] for line in lines[:5]], int)
    assert ((pairs[:, 0] - pairs[:, 1]) % 10 == 1).all() and float(lines[5].split()[-1]) >= 0.95


@pytest.mark.slow
def test_true_labels_in_a_loop_of_ones_own():
    assert int(re.search(r"(\d+)%", run_python(ROOT / "examples" / "true_labels.py"))[1]) > 70


def test_the_reward_model():
    right, flipped = reward_model.main("tv-if")
    assert right > 0.97 and flipped == pytest.approx(0.25, abs=0.05)


@pytest.mark.slow
def test_the_tags():
    f1, missing = tags.main("tv-if")
    assert f1 > tags.main("ce")[0] + 0.3 and np.median(missing) == pytest.approx(0.4, abs=0.1)


def test_fine_tuning_a_text_encoder(tmp_path):
    table = pd.DataFrame(tickets(150))
    folder = tiny_bert(tmp_path / "bert", " ".join(TOPICS.values()).split())
    predicted, matrix = fine_tune_text.fine_tune(table, str(folder), length=10, rate=1e-2, epochs=20)
    assert (predicted == table["label"]).mean() > 0.9 and list(matrix) == sorted(TOPICS)


def test_logging_to_tensorboard(tmp_path):
    log_to_tensorboard.main(str(tmp_path), epochs=3)
    assert next(tmp_path.iterdir()).read_bytes().count(b"validation_accuracy") == 3
