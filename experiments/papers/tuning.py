"""Choosing each row's settings among its tries, on the clean slice and with a seed that is not reported."""

import dataclasses
from typing import Any

from ..store import Store
from .config import Block, Cell, Config

DEVELOPMENT_SEEDS = 100  # added to each seed, so that no reported draw shapes a setting

Try = tuple[dict[str, Any], Cell]


def tries_of(block: Block, row: str) -> list[Try]:
    """The row as it stands, then each change to it. A row with no changes to try has nothing to choose."""
    if row not in block.tries:
        return []
    cell = next(block.cells(row, block.noises[0], [DEVELOPMENT_SEEDS]))._replace(rows=block.try_rows)
    return [(each, cell._replace(settings={**cell.settings, **each})) for each in ({}, *block.tries[row])]


def scored_tries(block: Block, row: str, store: Store) -> list[tuple[dict[str, Any], float]]:
    return [
        (change, record["test_accuracy"])
        for change, cell in tries_of(block, row)
        if (record := store.finished(cell))
    ]


def _best_change(scored: list[tuple[dict[str, Any], float]]) -> dict[str, Any]:
    return max(scored, key=lambda each: each[1])[0] if scored else {}


def _tuned_block(block: Block, store: Store) -> Block:
    variants = dict(block.variants)
    for row in block.tries:
        best = _best_change(scored_tries(block, row, store))
        variant = variants.get(row, {})
        variants[row] = {**variant, "settings": {**variant.get("settings", {}), **best}}
    return dataclasses.replace(block, variants=variants)


def tuned(config: Config, store: Store) -> Config:
    """Each row with its best finished try. A tie goes to the earlier."""
    blocks = {scale: [_tuned_block(block, store) for block in each] for scale, each in config.blocks.items()}
    return dataclasses.replace(config, blocks=blocks)
