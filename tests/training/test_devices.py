import subprocess
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from experiments.checks.kills import kill_after
from experiments.papers.made_data import made_images
from experiments.speed.measuring import free_address
from ifnoise_jax.audit.store.state import load_state
from ifnoise_jax.methods import METHODS
from tests.helpers import ROOT, metrics_of, read_rows, run_python, start_python
from tests.training import short_runs

pytestmark = pytest.mark.slow


def assert_as_on_one_device(path, methods):
    found = np.load(path)
    for method in methods:
        np.testing.assert_allclose(
            found[method], short_runs.trained(method, jax.devices()[:1]), atol=1e-4, err_msg=method
        )


@pytest.mark.parametrize(
    "how, methods",
    [("devices", list(METHODS)), *((how, short_runs.WITH_NORMS_AND_DROPOUT) for how in ("pmap", "sharded"))],
)
def test_four_devices_agree_with_one(how, methods, tmp_path):
    run_python(short_runs.__file__, how, tmp_path / "out.npz", devices=4)
    assert_as_on_one_device(tmp_path / "out.npz", methods)


SHARDED_SHARE = """
import jax
from ifnoise_jax import train
from tests.helpers import blobs

def share(snapshot):
    leaves = jax.tree.leaves(snapshot.variables["params"])
    held = sum(leaf.addressable_data(0).size for leaf in leaves)
    return {"share": held / sum(leaf.size for leaf in leaves)}

print(train(0, *blobs(), "ce", "mlp", epochs=1, shard=True, monitor=share).history[0]["share"])
"""


def test_each_of_four_devices_holds_a_quarter_of_the_parameters():
    assert float(run_python("-c", SHARDED_SHARE, devices=4)) == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("how", ["processes", "pmap processes", "sharded processes"])
def test_two_processes_agree_with_one(how, tmp_path):
    address = free_address()
    hosts = [
        start_python(short_runs.__file__, how, tmp_path / f"{index}.npz", address, index, devices=2)
        for index in (0, 1)
    ]
    assert [host.wait(900) for host in hosts] == [0, 0]
    assert_as_on_one_device(tmp_path / "1.npz", short_runs.WITH_NORMS_AND_DROPOUT)


def test_a_lost_process_is_an_error_and_two_resume_with_one_writer(tmp_path):
    def start_hosts():
        command = [
            "-m",
            "ifnoise_jax",
            "train",
            "digits",
            "--method",
            "ce",
            "--model",
            "linear",
            "--epochs",
            30,
        ]
        command += ["--out", tmp_path, "--resume", "--coordinator", free_address(), "--processes", 2]
        return [
            start_python(*command, "--process-id", index, stdout=subprocess.PIPE, text=True)
            for index in (0, 1)
        ]

    first, second = start_hosts()
    kill_after(second, tmp_path, 1, 0)
    assert first.wait(300) != 0 and not (tmp_path / "metrics.json").exists()

    hosts = start_hosts()
    printed = [host.communicate(timeout=600)[0] for host in hosts]
    assert [host.returncode for host in hosts] == [0, 0]
    assert ["Test accuracy" in text for text in printed] == [True, False]
    assert metrics_of(tmp_path)["device_count"] == 2 and metrics_of(tmp_path)["resumed_from_step"] > 0


def test_two_hosts_stream_a_folder_of_images(tmp_path, ifnoise):
    images, truth = made_images(120, 3, 8)
    for row, label in enumerate(truth):
        (folder := tmp_path / "photos" / f"kind {label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[row]).save(folder / f"{row:03}.png")
    command = [
        "-m",
        "ifnoise_jax",
        "train",
        folder.parent,
        "--method",
        "ce",
        "--model",
        "mlp",
        "--image-size",
        8,
    ]
    command += ["--epochs", 15, "--out", tmp_path / "run", "--coordinator", free_address(), "--processes", 2]
    hosts = [start_python(*command, "--process-id", index) for index in (0, 1)]
    assert [host.wait(600) for host in hosts] == [0, 0] and metrics_of(tmp_path / "run")["device_count"] == 2
    alone = [*command[:-6], "--out", tmp_path / "alone", "--coordinator", free_address(), "--processes", 1]
    run_python(*alone, "--process-id", 0)
    two, one = (
        pd.read_csv(f"{name}/label_issues.csv", index_col="id").sort_index() for name in ("run", "alone")
    )
    pd.testing.assert_frame_equal(two, one, atol=2e-3)
    assert [len(pd.read_parquet(each)) for each in sorted(Path("run").glob("verdicts-*"))] == [64, 56]
    ifnoise("review", "run", "--sheets", 1)
    assert load_state(Path("run/review")).previews.picture(0, 0, 96).startswith(b"\xff\xd8")  # a JPEG
    ifnoise("predict", "run", "photos", "--out", "predicted.csv")
    assert np.mean([row["id"].startswith(row["predicted_label"]) for row in read_rows("predicted.csv")]) > 0.8


def test_the_pod_example_on_two_processes_ranks_the_wrong_labels_and_resumes(tmp_path):
    address, example = free_address(), ROOT / "examples" / "pod_loop.py"
    hosts = [start_python(example, tmp_path, address, 2, index) for index in (0, 1)]
    assert [host.wait(600) for host in hosts] == [0, 0] and len(list(tmp_path.glob("verdicts-*"))) == 2
    worst = pd.read_csv(tmp_path / "label_issues.csv")[:300]
    assert np.mean((worst["given_label"] - worst["suggested_label"]) % 10 == 1) > 0.95
    assert "from step 600" in run_python(example, tmp_path) and len(list(tmp_path.glob("verdicts-*"))) == 1
