import re

import numpy as np
import pandas as pd
import pytest

from examples import fine_tune_text, log_to_tensorboard, nnx_loop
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


def test_fine_tuning_a_text_encoder(tmp_path):
    table = pd.DataFrame(tickets(150))
    folder = tiny_bert(tmp_path / "bert", " ".join(TOPICS.values()).split())
    predicted, matrix = fine_tune_text.fine_tune(table, str(folder), length=10, rate=1e-2, epochs=20)
    assert (predicted == table["label"]).mean() > 0.9 and list(matrix) == sorted(TOPICS)


def test_logging_to_tensorboard(tmp_path):
    log_to_tensorboard.main(str(tmp_path), epochs=3)
    assert next(tmp_path.iterdir()).read_bytes().count(b"validation_accuracy") == 3
