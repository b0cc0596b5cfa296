import json
from pathlib import Path

import numpy as np
import pytest

from ifnoise_jax import load_dataset, load_model
from ifnoise_jax.methods import METHODS
from tests.helpers import metrics_of, read_rows

QUICK = ("--model", "linear", "--epochs", 6)


def test_the_run_folder(ifnoise):
    printed = ifnoise("train", "digits", "--noise", "pair:0.3", *QUICK, "--gamma", 0.5, "--out", "run")
    metrics, config = metrics_of("run"), json.loads(Path("run/config.json").read_text())
    assert f"{metrics['test_accuracy']:.2%}" in printed and 0.27 < metrics["flipped_share"] < 0.33
    assert (config["method"], config["gamma"]) == ("tv-if", 0.5) and "jax" in config["versions"]
    matrix = np.array([list(row.values())[1:] for row in read_rows("run/transition_matrix.csv")], float)
    np.testing.assert_allclose(matrix.sum(1), 1, atol=1e-6)
    truth = 0.7 * np.eye(10) + 0.3 * np.roll(np.eye(10), 1, 1)
    assert metrics["transition_error"] == pytest.approx(np.abs(matrix - truth).sum() / 20, abs=1e-5)
    assert [row["stage"] for row in read_rows("run/history.csv")] == ["tvd"] * 2 + ["fusion"] * 4
    assert Path("run/training.png").read_bytes().startswith(b"\x89PNG")

    digits = load_dataset("digits")
    predicted = load_model("run").predict(digits.test_inputs)
    assert np.mean(predicted == digits.test_labels) == metrics["test_accuracy"]
    np.savez("test.npz", digits.test_inputs)
    ifnoise("predict", "run", "test.npz", "--out", "predicted.csv")
    assert [int(row["predicted_label"]) for row in read_rows("predicted.csv")] == predicted.tolist()

    ifnoise(
        "train",
        "digits",
        "--method",
        "forward",
        "--transition",
        "run/transition_matrix.csv",
        *QUICK,
        "--out",
        "known",
    )
    assert metrics_of("known")["transition_error"] == pytest.approx(1 - np.trace(matrix) / 10, abs=1e-5)


def test_labels_from_a_file_and_a_matrix_estimated_afterwards(ifnoise):
    labels = load_dataset("digits").train_labels.copy()
    labels[:100] = (labels[:100] + 1) % 10
    np.savetxt("labels.csv", labels, "%d", header="label", comments="")
    ifnoise("train", "digits", "--noise", "file:labels.csv", "--method", "ce", *QUICK, "--out", "run")
    assert (
        metrics_of("run")["flipped_share"] == 100 / 1347
        and metrics_of("run")["transition_estimated_after_training"]
    )


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["digts"], "did you mean 'digits'"),
        (["missing.csv"], "there is no file or folder missing.csv"),
        (["digits", "--method", "tvif"], "did you mean 'tv-if'"),
        (["digits", "--noise", "idn:40"], "must be from 0 to 1"),
        (["digits", "--noise", "trid:0.6"], "must be from 0 to 0.5"),
        (["digits", "--noise", "human:worst"], "cifar10 and cifar100"),
        (["digits", "--noise", "file:empty.txt"], "0 values but the data has 1347"),
        (["digits", "--noise", "file:short.txt"], "2 values but the data has 1347"),
        (["digits", "--epochs", "many"], "epochs must be a whole number"),
        (["digits", "--method", "ce", "--gamma", "1"], "unknown setting"),
        (["digits", "--label", "y"], "for your own data"),
        (["short.txt", "--label", "y", "--epochs", "3"], "auto chooses its own settings"),
        (["digits", "--seed", "x"], "invalid int value"),
    ],
)
def test_bad_input_gets_one_line(refused, arguments, message):
    Path("empty.txt").write_text("")
    Path("short.txt").write_text("1\n2\n")
    assert message in refused("train", *arguments)
    assert not Path("runs").exists()


def test_a_failed_run_keeps_the_earlier_one_and_is_no_success(ifnoise, refused):
    ifnoise("train", "digits", "--method", "ce", *QUICK, "--out", "run")
    before = metrics_of("run")
    assert "NaN" in refused(
        "train", "digits", "--learning-rate", 1e9, "--out", "run", "--overwrite", status=1
    )
    assert metrics_of("run") == before


def test_methods_lists_each_with_its_paper_and_settings(ifnoise):
    printed = ifnoise("methods")
    assert all(f"\n{name}  ({entry.paper})" in printed for name, entry in METHODS.items())
    assert "--gamma 0.1" in printed and "--batch-size 128" in printed
