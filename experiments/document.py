"""Fills the marked parts of the README and the docs from the files in experiments/results."""

import re
from collections.abc import Iterator
from pathlib import Path

from .benchmark_tables import checks_table, gpu_summary, peers_table, speed_tables
from .checks.drift import drift_sentence
from .field.ablation import steps_table
from .field.changes import change_tables
from .field.coverage import coverage_tables
from .field.fine_tuning import fine_tuning_table
from .field.own_models import own_model_tables
from .field.part_tables import part_tables
from .field.ratings import rating_tables
from .field.tables import draw_reviews, field_tables
from .methods.evidence import evidence_tables
from .methods.heads import head_tables
from .methods.unlike import unlike_tables
from .papers.config import SCALES, Config, config_names, load_config
from .papers.frozen import frozen_table
from .papers.plots import draw_plot, plot_path
from .papers.tables import (
    block_records,
    config_tables,
)
from .papers.tuning import tuned
from .peers.probabilities import probability_tables
from .peers.speed import fit_speed_table
from .speed.encoders import encoder_table
from .speed.hosts import host_memory_sentence
from .speed.pod import pod_table
from .store import RESULTS, Store

ROOT = Path(__file__).parent.parent
PLOTS = ROOT / "docs" / "plots"
PAGES = (
    "README.md",
    "docs/real-labels.md",
    "docs/results.md",
    "docs/cleanlab.md",
    "docs/papers.md",
    "docs/performance.md",
    "docs/scaling.md",
)
_MARKED = re.compile(r"(<!-- figures: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)

Stores = dict[str, Store]


def _section(config: Config, stores: Stores) -> Iterator[str]:
    for scale in SCALES:
        yield from config_tables(config, scale, stores[scale])
        done = [block for block in config.blocks[scale] if block_records(block, stores[scale])]
        if config.plot and done:
            path = plot_path(config, scale, PLOTS).relative_to(PLOTS.parent).as_posix()
            yield f"![{config.title}]({path})\n"
            yield f"`{scale}` scale, `--model {done[0].model}`; means where there are several seeds.\n"


def _coverage(configs: list[Config], stores: Stores) -> str:
    def never_run(scale: str) -> list[str]:
        planned = (config for config in configs if config.blocks[scale])
        return [
            f"`{config.name}`"
            for config in planned
            if not any(block_records(block, stores[scale]) for block in config.blocks[scale])
        ]

    full_size = sum(bool(config.blocks["paper"]) for config in configs)
    return (
        f"**{len(never_run('paper'))} of the {full_size} configs with a `paper` scale have never been run "
        f"at it.** Nor have these at `cpu` scale: {', '.join(never_run('cpu'))}.\n"
    )


def _stores() -> Stores:
    return {name: Store(RESULTS / f"{name}.jsonl") for name in (*SCALES, "smoke", "tries")}


def _configs(stores: Stores) -> dict[str, Config]:
    return {name: tuned(load_config(name), stores["tries"]) for name in config_names()}


def current_pages() -> dict[Path, str]:
    configs = _configs(stores := _stores())
    parts = {
        **{name: "\n".join(_section(config, stores)) or "Not run.\n" for name, config in configs.items()},
        **speed_tables(),
        **field_tables(),
        **own_model_tables(),
        **part_tables(),
        **probability_tables(),
        **change_tables(),
        **coverage_tables(),
        "steps": steps_table(),
        "fine-tuning": fine_tuning_table(),
        **rating_tables(),
        "encoders": encoder_table(),
        "fit-speed": fit_speed_table(),
        "pod": pod_table(),
        "hosts": host_memory_sentence(),
        "drift": drift_sentence(),
        **dict(unlike_tables()),
        **dict(head_tables()),
        **dict(evidence_tables()),
        "coverage": _coverage(list(configs.values()), stores),
        "peers": peers_table(),
        "frozen": frozen_table(),
        "gpu": gpu_summary(),
        "checks": checks_table(),
    }

    def fill(match: re.Match[str]) -> str:
        return match[1] + parts[match[2]] + match[3]

    return {ROOT / page: _MARKED.sub(fill, (ROOT / page).read_text("utf-8")) for page in PAGES}


def main() -> None:
    stores = _stores()
    for config in _configs(stores).values():
        for scale in SCALES:
            draw_plot(config, scale, stores[scale], PLOTS)
    draw_reviews(PLOTS / "reviews.png")
    for path, text in current_pages().items():
        path.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
