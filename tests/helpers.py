import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

from ifnoise_jax import Method, Passes, Stage, testing
from ifnoise_jax.methods import METHODS

ROOT = Path(__file__).parent.parent
K = 4

FOR_ANY_LOOP = [name for name in METHODS if name not in ("co-teaching", "dividemix")]

# The theorems hold where nothing is impossible; tests/test_testing.py has the edges.
logit_vectors, labels = testing.logits(K, largest=4), testing.labels(K)
distributions, matrices = (testing.probabilities(K, rows, zeros=False) for rows in (None, K))


def blobs(rows=240, classes=3, width=6, gap=5.0, seed=0):
    """Gaussian classes; the same centres whatever the seed."""
    axes = np.random.default_rng(0).standard_normal((classes, width))
    centres = gap * (np.eye(classes, width) if classes <= width else axes / np.sqrt(width))
    truth = np.arange(rows) % classes
    return (centres[truth] + np.random.default_rng(seed).standard_normal((rows, width))).astype(
        np.float32
    ), truth


def flipped(truth, share=0.2, seed=1):
    """Sends a share of each class to the next."""
    return np.where(
        np.random.default_rng(seed).random(len(truth)) < share, (truth + 1) % (truth.max() + 1), truth
    )


def every_pass():
    """A recipe that asks for all that `Passes` offers."""

    def loss(key, state, views, labels, progress):
        targets = labels.dense(3) + jax.nn.softmax(views.guesses).mean((0, 1))
        losses = -(views.mixed(targets) * jax.nn.log_softmax(views.logits)).sum(-1)
        return (views.real * losses).mean(), state

    passes = Passes(("strong", "weak"), ("plain",), mixup=1.0, networks=2, averaging=0.5, unlabelled=True)
    return (Stage("every pass", Method(loss, passes=passes)),)


def squared_error():
    def loss(key, state, outputs, labels, progress):
        errors = jax.nn.softmax(outputs.logits) - labels.dense(outputs.logits.shape[1])
        return 10 * labels.average((errors**2).sum(1, keepdims=True)), state

    return (Stage("squared error", Method(loss)),)


def write_table(path, columns, separator=",", above=""):
    with open(path, "w", newline="", encoding="utf-8") as file:
        file.write(above)
        csv.writer(file, delimiter=separator).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def feature_columns(features):
    return {f"x{index}": [f"{value:.4f}" for value in column] for index, column in enumerate(features.T)}


def read_rows(path, separator=","):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, delimiter=separator))


def metrics_of(run):
    return json.loads(Path(run, "metrics.json").read_text("utf-8"))


def start_python(*arguments, devices=1, **options):
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": str(ROOT)}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, **options)


def run_python(*arguments, devices=1):
    process = start_python(
        *arguments, devices=devices, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    out, err = process.communicate(timeout=1800)
    assert process.returncode == 0, err
    return out


TOPICS = {"delivery": "parcel late courier", "billing": "refund invoice card", "bug": "crash login error"}


def tickets(rows=90, topics=TOPICS, joiner=" "):
    """Columns of made support tickets, with right labels."""
    generator, names = np.random.default_rng(0), np.resize(list(topics), rows)
    every = " ".join(topics.values()).split()
    texts = [
        joiner.join([*generator.choice(topics[name].split(), 4), *generator.choice(every, 2)])
        for name in names
    ]
    sizes = (np.arange(rows) % len(topics) + generator.normal(0, 0.4, rows)).round(2)
    return {"text": texts, "size": sizes.tolist(), "label": names.tolist()}


def column(rows, name):
    return [row[name] for row in rows]
