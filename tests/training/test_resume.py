import errno
import signal

import numpy as np
import pytest

from experiments.checks.kills import kill_after, saved_step
from ifnoise_jax import InputError, TrainingError, train
from ifnoise_jax.runtime.process import slurm_devices
from tests.helpers import blobs, every_pass, flipped, metrics_of, start_python

FEATURES, TRUTH = blobs()
GIVEN = flipped(TRUTH)
WITH_MORE_STATE = ("co-teaching", "sop", "dividemix", "tv-if-mix", every_pass())
COMMAND = ("train", "digits", "--noise", "symm:0.2", "--method", "elr", "--model", "linear", "--epochs", 30)


class Crash(Exception):
    pass


def crash_in_epoch(number):
    epochs = iter(range(1, 1000))

    def monitor(snapshot):
        if next(epochs) == number:
            raise Crash
        return {}

    return monitor


def run(method="elr", labels=GIVEN, **options):
    return train(0, FEATURES, labels, method, "linear", **{"epochs": 5, **options})


@pytest.mark.parametrize(
    "method",
    ["tv-if", "if-f-v", "elr", *(pytest.param(name, marks=pytest.mark.slow) for name in WITH_MORE_STATE)],
)
def test_resuming_after_every_epoch_changes_no_bit(method, tmp_path):
    options = {"margins": method != "tv-if", "validation_share": 0.1}
    for _ in range(4):
        with pytest.raises(Crash):
            run(method, checkpoint_dir=tmp_path, monitor=crash_in_epoch(2), **options)
    resumed, alone = run(method, checkpoint_dir=tmp_path, **options), run(method, **options)
    np.testing.assert_array_equal(resumed.margins, alone.margins)
    assert resumed.resumed_from_step == 4 * 14 and alone.resumed_from_step is None
    assert resumed.history == alone.history
    np.testing.assert_array_equal(resumed.model.logits(FEATURES), alone.model.logits(FEATURES))
    np.testing.assert_array_equal(resumed.transition_matrix, alone.transition_matrix)


def test_other_data_or_settings_are_refused_by_name(tmp_path):
    run(checkpoint_dir=tmp_path)
    with pytest.raises(InputError, match="strength was 3.0, now 1.0"):
        run(checkpoint_dir=tmp_path, strength=1)
    with pytest.raises(InputError, match="the data differs"):
        run(labels=TRUTH, checkpoint_dir=tmp_path)


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    import orbax.checkpoint

    with pytest.raises(Crash):
        run(checkpoint_dir=tmp_path, monitor=crash_in_epoch(3))

    async def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    with (
        monkeypatch.context() as patch,
        pytest.raises(TrainingError, match="No space left.*the last one is whole"),
    ):
        patch.setattr(orbax.checkpoint.JsonCheckpointHandler, "_save_fn", full)
        run(checkpoint_dir=tmp_path)
    resumed = run(checkpoint_dir=tmp_path)
    assert resumed.resumed_from_step == 2 * 14 and resumed.history == run().history


@pytest.mark.slow
@pytest.mark.parametrize("number, status", [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_a_signalled_command_resumes_to_the_same_bytes(number, status, tmp_path, ifnoise, refused):
    process = start_python("-m", "ifnoise_jax", *COMMAND, "--out", tmp_path / "stopped")
    kill_after(process, tmp_path / "stopped", 40, 0.01, number)
    assert process.returncode == status
    step = saved_step(tmp_path / "stopped")
    assert "unfinished run; add --resume" in refused(*COMMAND, "--out", "stopped")
    assert "seed was 0, now 1" in refused(*COMMAND, "--out", "stopped", "--resume", "--seed", 1)
    for out in ("stopped", "alone"):
        ifnoise(*COMMAND, "--out", out, "--resume")
    assert [metrics_of(out)["resumed_from_step"] for out in ("stopped", "alone")] == [step, None]
    for name in ("model.safetensors", "history.csv"):
        assert (tmp_path / "stopped" / name).read_bytes() == (tmp_path / "alone" / name).read_bytes()

    written = (tmp_path / "alone" / "metrics.json").stat().st_mtime_ns
    ifnoise(*COMMAND, "--out", "alone", "--resume")
    assert (tmp_path / "alone" / "metrics.json").stat().st_mtime_ns == written


@pytest.mark.slow
def test_a_checkpoint_from_four_devices_opens_on_one(tmp_path, ifnoise):
    process = start_python("-m", "ifnoise_jax", *COMMAND, "--out", tmp_path / "run", devices=4)
    kill_after(process, tmp_path / "run", 1, 0)
    ifnoise(*COMMAND, "--out", "run", "--resume")
    metrics = metrics_of("run")
    assert (
        metrics["resumed_from_step"] > 0 and metrics["device_count"] == 1 and metrics["test_accuracy"] > 0.85
    )


def test_short_epochs_take_that_many_steps_and_resume(tmp_path):
    with pytest.raises(Crash):
        run(epoch_steps=3, checkpoint_dir=tmp_path, monitor=crash_in_epoch(3))
    resumed = run(epoch_steps=3, checkpoint_dir=tmp_path)
    assert resumed.resumed_from_step == 2 * 3 and resumed.history == run(epoch_steps=3).history


@pytest.mark.parametrize("tasks, devices", [("2", [0, 1, 2, 3]), ("8", None)])
def test_a_slurm_task_that_has_its_node_takes_every_gpu(tasks, devices):
    environment = {"SLURM_STEP_NUM_NODES": "2", "SLURM_NTASKS": tasks, "SLURM_GPUS_ON_NODE": "4"}
    assert slurm_devices(environment) == devices


@pytest.mark.parametrize("visible, devices", [("3", [0]), ("0,1,2,3", None)])
def test_a_slurm_task_that_is_shown_one_gpu_takes_that_one(visible, devices):
    environment = {"SLURM_STEP_NUM_NODES": "2", "SLURM_NTASKS": "8", "SLURM_LOCALID": "3"}
    assert slurm_devices({**environment, "CUDA_VISIBLE_DEVICES": visible}) == devices
