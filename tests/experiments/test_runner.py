import json

import pytest

from experiments import run
from experiments.papers.cell import TRUE_MATRIX, Mode, _trial, run_cell
from experiments.papers.config import SCALES, Cell, config_names, load_config
from experiments.papers.tuning import tries_of, tuned
from experiments.store import Store
from ifnoise_jax.datasets.planted import parse_noise
from ifnoise_jax.training.setup import choose
from tests.helpers import run_python

CONFIG = """
title = "A small table"
methods = ["ce", "diverging"]
noises = ["symm:0.2"]
tables = ["test_accuracy"]
plot = "curves"
plotted = ["test_accuracy"]
variants.diverging = { method = "ce", settings = { learning_rate = 1e30 } }
published.digits.ce = [12.34]
cpu = [{ data = "digits", model = "linear", seeds = 2, minutes = 1, settings = { epochs = 3 } }]
"""


@pytest.mark.parametrize("name", config_names())
def test_every_cell_of_a_config_is_valid(name):
    config = load_config(name)
    assert config.blocks["paper" if name.startswith(("if_", "tv_")) else "cpu"]
    for block in (block for scale in SCALES for block in config.blocks[scale]):
        for cell in [*block.all_cells(), *(cell for row in block.tries for _, cell in tries_of(block, row))]:
            choose(cell.method, cell.model, cell.settings)
            parse_noise(cell.noise)
        assert block.tries.keys() <= set(block.methods)


@pytest.mark.slow
def test_the_runner_skips_what_is_finished_and_records_what_fails(tmp_path, capsys):
    (tmp_path / "small.toml").write_text(CONFIG)
    command, results = [str(tmp_path / "small.toml"), "--results", str(tmp_path)], tmp_path / "cpu.jsonl"
    assert run.main([*command, "--methods", "ce", "--seeds", "0"]) == 0
    assert "[1 of 2 seeds]" in capsys.readouterr().out
    first = json.loads(results.read_text())

    with results.open("a") as file:
        file.write('{"cell": {"da')  # as a kill would leave it
    assert run.main(command) == 1
    printed = capsys.readouterr().out
    assert "3 of 4 cells to run: about 3 minutes" in printed and "| `diverging` | failed |" in printed
    second = Store(results).finished(Cell(**first["cell"])._replace(seed=1))
    assert (
        f"| `ce` | {50 * (first['test_accuracy'] + second['test_accuracy']):.2f} ± " in printed
        and "(12.34)" in printed
    )
    assert (tmp_path / "small_cpu.png").exists()


@pytest.mark.slow
def test_a_cell_can_be_told_the_true_matrix():
    told, estimated = (
        run_cell(
            Cell("digits", "pair:0.4", "forward", "linear", {"epochs": 2, "transition": name}, 0), Mode()
        )
        for name in (TRUE_MATRIX, "anchors")
    )
    assert told["transition_error"] == 0 and estimated["transition_error"] > 0.05


def test_settings_cannot_be_tried_against_the_test_set(capsys):
    assert run.main(["headline", "--set", "gamma=2"]) == 2
    assert "needs --development" in capsys.readouterr().err


TRIED = """
title = "A tuned row"
methods = ["ce"]
noises = ["symm:0.2"]
tables = ["test_accuracy"]

[[cpu]]
data = "digits"
model = "linear"
minutes = 5
settings = { epochs = 3, learning_rate = 0 }
tries.ce = [{ learning_rate = 0.05 }, { learning_rate = 1e-6 }]
"""


def test_a_row_takes_its_best_finished_try(tmp_path):
    (tmp_path / "tried.toml").write_text(TRIED)
    config, store = load_config(str(tmp_path / "tried.toml")), Store(tmp_path / "tries.jsonl")
    assert tuned(config, store).blocks["cpu"][0].all_cells() == config.blocks["cpu"][0].all_cells()

    outcomes = ({"test_accuracy": 0.1}, {"failed": "diverged"}, {"test_accuracy": 0.2})
    for (_, cell), outcome in zip(tries_of(config.blocks["cpu"][0], "ce"), outcomes, strict=True):
        store.add(cell, outcome)
    [cell] = tuned(config, store).blocks["cpu"][0].all_cells()
    assert (cell.settings, cell.seed) == ({"epochs": 3, "learning_rate": 1e-6}, 0)


@pytest.mark.slow
def test_tries_are_scored_on_the_clean_slice_with_another_seed(tmp_path):
    (tmp_path / "tried.toml").write_text(TRIED)
    assert run.main([str(tmp_path / "tried.toml"), "--results", str(tmp_path)]) == 0
    [reported] = Store(tmp_path / "cpu.jsonl").records.values()
    assert (reported["cell"]["settings"]["learning_rate"], reported["cell"]["seed"]) == (0.05, 0)

    best = Cell(**reported["cell"])._replace(seed=100)
    on_slice, on_test = (run_cell(best, Mode(development=each))["test_accuracy"] for each in (True, False))
    assert Store(tmp_path / "tries.jsonl").finished(best)["test_accuracy"] == on_slice != on_test


def test_a_short_try_trains_on_the_first_rows_and_scores_on_the_whole_slice(tmp_path):
    (tmp_path / "tried.toml").write_text(TRIED.replace("minutes = 5", "minutes = 5\ntry_rows = 200"))
    config = load_config(str(tmp_path / "tried.toml"))
    _, short = tries_of(config.blocks["cpu"][0], "ce")[0]
    whole = short._replace(rows=None)
    part, full = (_trial(each, Mode(development=True)) for each in (short, whole))
    assert short.key != whole.key and len(part.noisy.labels) == 200 < len(full.noisy.labels)
    assert (part.dataset.train_inputs == full.dataset.train_inputs[:200]).all()
    assert (part.dataset.test_inputs == full.dataset.test_inputs).all()
    assert {cell.rows for cell in config.blocks["cpu"][0].all_cells()} == {None}


@pytest.mark.slow
def test_a_method_of_ones_own_enters_by_its_import_path(tmp_path):
    (tmp_path / "own.toml").write_text(CONFIG.replace('"diverging"]', '"tests.helpers:squared_error"]'))
    printed = run_python("-m", "experiments.run", tmp_path / "own.toml", "--results", tmp_path, "--seeds", 0)
    records = Store(tmp_path / "cpu.jsonl").records.values()
    assert [each["test_accuracy"] > 0.3 for each in records] == [True, True] and "squared_error" in printed
