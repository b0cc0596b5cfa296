"""A fit in bfloat16, on one device and on four."""

import json

import numpy as np

from tests.helpers import run_python
from tests.stand_ins import tiny_bert

FIT = """
import sys
from pathlib import Path

import jax
import numpy as np

from ifnoise_jax.audit.finetuning import backbone, budget, fitting, texts
from ifnoise_jax.audit.inputs.previews import Previews
from ifnoise_jax.audit.tasks.classes.task import ClassTask
from ifnoise_jax.models.hub import Pretrained

backbone.multiplies_in_bfloat16 = lambda: True
fitting._RATE = 1e-2
texts._SLOW_HEAD_RATE = 0.1
given = ["late parcel", "refund card"] * 100
task = ClassTask(["a", "b"], 200)
network = texts.TextBackbone(budget.Reading(Pretrained.find(sys.argv[1]), ["text"], 16), task)
sequences = network.read(task, Previews(given, {"text": given}))
targets = np.tile([[0.9, 0.1], [0.2, 0.8]], (100, 1))
lesson = fitting.Lesson.of(np.random.default_rng(0), sequences, np.arange(200), 12, targets)
folder = Path(sys.argv[2])
params = fitting.fitted(network, network.first_params(), sequences, lesson, folder, lambda steps: None)
print(jax.nn.softmax(network.logits(params, sequences)[:2]).tolist())
"""


def test_four_devices_learn_the_targets_as_one_does(tmp_path):
    encoder = tiny_bert(tmp_path / "bert", ["late", "parcel", "refund", "card"], longest=24)
    one, four = (
        json.loads(run_python("-c", FIT, encoder, tmp_path / str(count), devices=count)) for count in (1, 4)
    )
    np.testing.assert_allclose(one, [[0.9, 0.1], [0.2, 0.8]], atol=0.05)
    np.testing.assert_allclose(four, one, atol=0.01)
