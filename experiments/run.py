"""Runs the cells of one or more configs that are not finished yet, then writes their tables and plots."""

import argparse
import concurrent.futures
import multiprocessing
import os
import queue
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ifnoise_jax.errors import InputError, require_known

from .papers.cell import Mode, run_cell
from .papers.config import SCALES, Block, Cell, Config, config_names, load_config, method_entry
from .papers.plots import draw_plot
from .papers.tables import config_tables
from .papers.tuning import DEVELOPMENT_SEEDS, tries_of, tuned
from .store import RESULTS, WORK, Record, Store

_MINUTES_WORTH_A_CHECKPOINT = 3


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m experiments.run", description=__doc__)
    add = parser.add_argument
    add("configs", nargs="+", metavar="CONFIG", help=f"a TOML file, or one of {', '.join(config_names())}")
    add("--scale", choices=SCALES, default="cpu")
    for subset in ("data", "methods", "noises"):
        add(f"--{subset}", nargs="+", help="only these")
    add("--seeds", nargs="+", type=int, help="these in place of the config's")
    add("--data-dir", type=Path)
    add("--jobs", type=int, default=1, help="cells at once; the cores are shared out among them")
    add("--results", type=Path, default=RESULTS, help="the folder of finished cells, tables and plots")
    add("--cost", action="store_true", help="print the cost and stop")
    add("--development", action="store_true", help="score on the last 5,000 training rows, with other seeds")
    add("--set", nargs="+", default=[], metavar="NAME=VALUE", help="settings to try, with --development")
    add("--smoke", nargs="?", type=int, const=256, metavar="ROWS", help="two steps a stage, a cell a method")
    add("--made", nargs="+", default=[], metavar="DATA", help="with --smoke: use small made files for these")
    return parser.parse_args(argv)


def _smoke_cell(block: Block, row: str) -> Cell:
    cell = next(block.cells(row, block.noises[0]))
    stages = len(method_entry(cell.method).build())
    return cell._replace(settings={**cell.settings, "epochs": stages, "epoch_steps": 2, "batch_size": 8})


def _wanted_blocks(config: Config, arguments: argparse.Namespace) -> list[Block]:
    return [
        block for block in config.blocks[arguments.scale] if block.data in (arguments.data or [block.data])
    ]


def _wanted_tries(config: Config, arguments: argparse.Namespace) -> Iterator[tuple[Cell, float]]:
    for block in _wanted_blocks(config, arguments):
        for row in arguments.methods or block.methods:
            yield from ((cell, block.try_minutes or block.minutes) for _, cell in tries_of(block, row))


def wanted_cells(config: Config, arguments: argparse.Namespace) -> Iterator[tuple[Cell, float]]:
    """Each cell that the arguments select, and its minutes."""
    blocks = _wanted_blocks(config, arguments)
    tried = dict(setting.partition("=")[::2] for setting in arguments.set)
    for block in blocks:
        for index, row in enumerate(block.methods):
            if row not in (arguments.methods or [row]):
                continue
            if arguments.smoke:
                if block is blocks[index % len(blocks)]:
                    yield _smoke_cell(block, row), 1.0
                continue
            for noise in (noise for noise in block.noises if noise in (arguments.noises or [noise])):
                for cell in block.cells(row, noise, arguments.seeds):
                    seed = cell.seed + DEVELOPMENT_SEEDS * arguments.development
                    yield cell._replace(seed=seed, settings={**cell.settings, **tried}), block.minutes


def _check_subsets(configs: list[Config], arguments: argparse.Namespace) -> None:
    blocks = [block for config in configs for block in config.blocks[arguments.scale]]
    if not blocks:
        raise InputError(f"there is no {arguments.scale} scale in {', '.join(arguments.configs)}")
    known = {
        "data": [block.data for block in blocks],
        "methods": [row for block in blocks for row in block.methods],
        "noises": [noise for block in blocks for noise in block.noises],
    }
    for subset, names in known.items():
        for name in getattr(arguments, subset) or ():
            require_known(f"value for --{subset}:", name, dict.fromkeys(names))
    if arguments.set and not arguments.development:
        raise InputError("--set tries settings, so it needs --development: the test set only scores")


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _start_worker(job: int, jobs: int) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if jobs > 1:  # or the first worker takes three quarters of a GPU's memory
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[job::jobs] or cores)


def _worker(job: int, jobs: int) -> concurrent.futures.ProcessPoolExecutor:
    return concurrent.futures.ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), _start_worker, (job, jobs)
    )


def run_cells(pending: list[tuple[Cell, float]], mode: Mode, jobs: int) -> Iterator[tuple[Cell, Record]]:
    """Each cell and its outcome, as they end. A worker that dies fails its own cell and no other."""
    idle: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()
    for job in range(jobs):
        idle.put((job, _worker(job, jobs)))

    def run(cell: Cell, minutes: float) -> tuple[Cell, Record]:
        job, worker = idle.get()
        try:
            return cell, worker.submit(run_cell, cell, mode, minutes >= _MINUTES_WORTH_A_CHECKPOINT).result()
        except concurrent.futures.BrokenExecutor:
            worker = _worker(job, jobs)
            return cell, {"failed": "its process died, perhaps for lack of memory"}
        finally:
            idle.put((job, worker))

    threads = concurrent.futures.ThreadPoolExecutor(jobs)
    try:
        for future in concurrent.futures.as_completed([threads.submit(run, *task) for task in pending]):
            yield future.result()
    finally:
        threads.shutdown(cancel_futures=True)
        while not idle.empty():
            idle.get()[1].shutdown()


def _outcome_line(cell: Cell, record: Record) -> str:
    figures = record.get("failed") or f"{record['test_accuracy']:.2%} in {record['seconds']:.0f} s"
    error = f", matrix error {record['transition_error']:.3f}" if "transition_error" in record else ""
    status = "FAILED " if "failed" in record else ""
    return f"{cell.data} {cell.noise} {cell.method} seed {cell.seed}: {status}{figures}{error}"


def _finish(
    cells: Iterable[tuple[Cell, float]], noun: str, store: Store, mode: Mode, arguments: argparse.Namespace
) -> int:
    """Runs those that the store lacks, a seed at a time, and gives the count of failures."""
    wanted = {cell.key: (cell, cost) for cell, cost in cells}
    pending = [(cell, cost) for cell, cost in wanted.values() if not store.finished(cell)]
    unit = "one core" if arguments.scale == "cpu" or arguments.smoke else "one GPU"
    minutes = sum(cost for _, cost in pending)
    print(f"{len(pending)} of {len(wanted)} {noun} to run: about {minutes:.0f} minutes of {unit}", flush=True)
    if arguments.cost:
        return 0
    for cell, record in run_cells(sorted(pending, key=lambda task: task[0].seed), mode, arguments.jobs):
        store.add(cell, record)
        print(_outcome_line(cell, record), flush=True)
    return sum(store.failed(cell) for cell, _ in wanted.values())


def _run(arguments: argparse.Namespace) -> int:
    configs = [load_config(name) for name in arguments.configs]
    _check_subsets(configs, arguments)
    mode = Mode(arguments.data_dir, arguments.development, arguments.smoke, tuple(arguments.made))
    is_reported, failures = not (arguments.smoke or arguments.development), 0
    if is_reported and (tries := [each for config in configs for each in _wanted_tries(config, arguments)]):
        tried = Store(arguments.results / "tries.jsonl")
        failures = _finish(tries, "tries", tried, mode._replace(development=True), arguments)
        configs = [tuned(config, tried) for config in configs]
    name = "smoke" if arguments.smoke else arguments.scale
    store = Store(
        WORK / "development.jsonl" if arguments.development else arguments.results / f"{name}.jsonl"
    )
    cells = [each for config in configs for each in wanted_cells(config, arguments)]
    failures += _finish(cells, "cells", store, mode, arguments)
    if is_reported and not arguments.cost:
        store = Store(store.path)  # another runner may have added to it
        for config in configs:
            print("", *config_tables(config, arguments.scale, store), sep="\n")
            if plot := draw_plot(config, arguments.scale, store, arguments.results):
                print(f"Plot: {plot}")
    if failures:
        print(f"{failures} cells failed; run the command again to retry them", file=sys.stderr)
    return int(failures > 0)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(_parse(argv))
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
