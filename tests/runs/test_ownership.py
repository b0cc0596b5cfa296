"""A run replaces only what a run wrote."""

import json
import os
import shutil
import warnings
from pathlib import Path

import pytest

from ifnoise_jax.audit.store.folder import locked
from ifnoise_jax.runtime.cache import replace_damaged_programs, trim
from tests.helpers import ROOT, metrics_of, tickets, write_table

pytestmark = pytest.mark.usefixtures("no_fitting")
TRAIN = ("train", "data.csv", "--label", "label", "--out", "run")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def data(ifnoise):
    write_table("data.csv", tickets())


@pytest.mark.parametrize("flag", [(), ("--overwrite",), ("--resume",)])
@pytest.mark.parametrize(
    "name",
    [
        "config.json",
        "metrics.json",
        "report.html",
        "data_checked.csv",
        "files.json",
        "reviews.jsonl",
        "checkpoints/config.json",
    ],
)
def test_a_users_file_in_the_way_is_a_refusal(name, flag, refused):
    Path("run", name).parent.mkdir(parents=True)
    Path("run", name).write_text('{"mine": true}')
    before = contents("run")
    assert name.split("/")[0] in refused(*TRAIN, *flag) and contents("run") == before


def test_an_input_is_never_an_output(ifnoise, refused):
    Path("mine").mkdir()
    before = Path(shutil.copy("data.csv", "mine/history.csv")).read_bytes()
    command = ("train", "mine/history.csv", "--label", "label", "--out", "mine", "--overwrite")
    assert "this run's input" in refused(*command, "--method", "ce")
    ifnoise(*command)
    assert "this run's input" in refused(*command, "--test", "mine/history_checked.csv")
    ifnoise("train", "mine/history_checked.csv", *command[2:])
    assert Path("mine/history.csv").read_bytes() == before and Path("mine/history_checked.csv").exists()
    assert "one of the run's files" in refused(
        "predict", "mine", "data.csv", "--out", "mine/model.json", "--overwrite"
    )


def test_an_output_that_the_user_edited_is_kept(ifnoise):
    ifnoise(*TRAIN)
    Path("run/data_checked.csv").write_text("my marks")
    assert "kept as data_checked_edited.csv" in ifnoise(*TRAIN, "--overwrite")
    assert Path("run/data_checked_edited.csv").read_text() == "my marks"


def test_a_second_run_in_one_folder_is_refused(ifnoise, refused):
    with locked(Path("run")):
        assert "another run is working" in refused(*TRAIN, "--overwrite")
    ifnoise(*TRAIN)


def test_a_folder_of_the_release_is_resumed_and_overwritten(ifnoise):
    stored = ROOT / "tests/stored/format1"
    shutil.copytree(stored / "table", "run")
    shutil.copy(stored / "table.csv", "table.csv")
    Path("run/history.csv").write_text("mine")
    before, command = (
        contents("run"),
        ("train", "table.csv", "--label", "topic", "--id", "ticket", "--out", "run"),
    )
    ifnoise(*command, "--resume")
    assert contents("run") == before
    ifnoise(*TRAIN, "--overwrite")
    assert metrics_of("run")["rows"] == 90 and not Path("run/table_checked.csv").exists()
    assert Path("run/history.csv").read_text() == "mine"


def zero_the_end(path):
    path.write_bytes(path.read_bytes()[:-4000] + bytes(min(4000, path.stat().st_size)))


def edit(path):
    stored = json.loads(path.read_text())
    path.write_text(
        json.dumps(stored | ({"num_classes": 2} if "num_classes" in stored else {"class_names": list("xyz")}))
    )


@pytest.mark.parametrize(
    "name, harm",
    [
        ("model.safetensors", zero_the_end),
        ("model.json", edit),
        ("preprocessing.json", edit),
        ("preprocessing.safetensors", zero_the_end),
    ],
)
def test_a_damaged_model_is_refused(name, harm, ifnoise, refused):
    ifnoise(*TRAIN)
    harm(Path("run", name))
    assert "is damaged" in refused("predict", "run", "data.csv", "--out", "predicted.csv")


@pytest.mark.parametrize("name, harm", [("model.safetensors", zero_the_end), ("model.json", edit)])
def test_a_damaged_model_of_the_release_is_refused(name, harm, refused):
    shutil.copytree(ROOT / "tests/stored/format1/table", "run")
    harm(Path("run", name))
    assert "is damaged" in refused(
        "predict", "run", ROOT / "tests/stored/format1/table.csv", "--out", "predicted.csv"
    )


def test_the_cache_of_programs_drops_the_oldest_and_the_damaged(tmp_path):
    (folder := tmp_path / "compiled").mkdir()
    for age, name in enumerate(("jit_f-1-cache", "jit_g-2-cache", "jit_h-3-cache")):
        (folder / name).write_bytes(bytes(10))
        os.utime(folder / name, (100 - age,) * 2)
    trim(folder, 25)
    with warnings.catch_warnings():
        replace_damaged_programs(folder)
        warnings.warn(
            "Error reading persistent compilation cache entry for 'jit_f': error: truncated", stacklevel=1
        )
    assert [path.name for path in folder.iterdir()] == ["jit_g-2-cache"]


@pytest.mark.parametrize("in_use", ["label_issues.csv", "data_checked.csv", "metrics.json"])
def test_an_output_that_is_open_elsewhere_leaves_the_old_run_whole(in_use, ifnoise, refused, monkeypatch):
    ifnoise(*TRAIN)
    before = {path.name: path.read_bytes() for path in Path("run").iterdir() if path.is_file()}

    def unless_locked(move):
        def moved(source, target):
            if Path("run", in_use).resolve() in (source.resolve(), Path(target).resolve()):
                raise PermissionError("in use")
            return move(source, target)

        return moved

    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, unless_locked(getattr(Path, name)))
    assert "the earlier ones stay" in refused(*TRAIN, "--overwrite", "--seed", 1, status=1)
    assert Path("run/reviews.jsonl").read_bytes().startswith(before.pop("reviews.jsonl"))  # it only grows
    assert {name: Path("run", name).read_bytes() for name in before} == before
