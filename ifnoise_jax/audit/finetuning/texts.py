"""A BERT-family encoder, with all but its embeddings trained."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...models.bert import load_bert, second_text_shift
from ...models.tuned import TunedText
from ...rows.arrays import PyTree
from ..encoders.sentences import SentenceEncoder
from ..inputs.previews import Previews
from ..tasks.interface import Task
from .backbone import Backbone
from .budget import Reading
from .hub_folders import write_text_folder
from .sequences import Sequences

BETWEEN_COLUMNS = " ; "  # where a row has over two texts, all but the longest make a pair's second
_ROOMS = (64, 128, 256, 512)
_TOKENS_A_SLOT = 8
_CHARACTERS_A_TOKEN = 40


class TextBackbone(Backbone):
    def __init__(self, reading: Reading, task: Task) -> None:
        super().__init__(reading, task)
        self.encoder = SentenceEncoder(reading.source)
        tensors = reading.source.tensors()
        bert, variables = load_bert(self.encoder.config, tensors, self.encoder.recipe.first_position)
        self.pretrained = variables["params"]
        self.embeddings = {name: self.pretrained.pop(name)["embedding"] for name in ("words", "positions")}
        self.reading = reading._replace(size=min(reading.size, bert.num_positions))
        self.embeddings["types"] = np.outer([0, 1], second_text_shift(tensors)).astype(np.float32)
        # A mean cannot be exported for a model whose attention knows distances, so that reads its first token.
        self.module = TunedText(bert, self.outputs, standardizes=not (task.tags_words or bert.relative))

    @functools.cached_property
    def tokenizer(self) -> Any:
        from tokenizers import normalizers

        tokenizer = self.encoder.tokenizer
        tokenizer.enable_truncation(self.reading.size)
        if self.encoder.recipe.lower_case:
            tokenizer.normalizer = normalizers.Sequence(
                [normalizers.Lowercase(), *filter(None, [tokenizer.normalizer])]
            )
        return tokenizer

    def _inputs(self, previews: Previews) -> Iterator[list[str]]:
        """As `transformers` would be given them: each row's text, or its pair of texts."""
        longest = _CHARACTERS_A_TOKEN * self.reading.size
        for cells in zip(*(previews.cells[name] for name in self.reading.columns), strict=True):
            first, *others = (cell[:longest] for cell in cells)
            yield [first, BETWEEN_COLUMNS.join(others)] if others else [first]

    def read(self, task: Task, previews: Previews) -> Sequences:
        pieces = []
        first_pieces = []
        for row, given in enumerate(self._inputs(previews)):
            encoding = self.tokenizer.encode(*given)
            pieces.append(np.array([encoding.ids or [0], encoding.type_ids or [0]], np.int32))
            first_pieces.append(_first_pieces(encoding, task.page_words(row) or ()))
        lengths = np.array([each.shape[1] for each in pieces])

        def states(row: int) -> np.ndarray:
            ids, types = pieces[row]
            tables = self.embeddings
            return tables["words"][ids] + tables["positions"][: len(ids)] + tables["types"][types.clip(0, 1)]

        def pooling(row: int) -> np.ndarray:
            if self.module.standardizes:
                return np.full((1, lengths[row]), 1 / lengths[row])
            return np.array(first_pieces[row] or [0])[:, None] == np.arange(lengths[row])

        starts = task.starts // task.units_per_example
        longest = max(lengths.max(), np.diff(starts).max())
        room = next((each for each in _ROOMS if each >= longest), longest)
        return Sequences(
            lengths, states, pooling, starts, room, room if task.tags_words else room // _TOKENS_A_SLOT
        )

    def export(self, params: PyTree, folder: Path) -> None:
        write_text_folder(folder, self, params)


def _first_pieces(encoding: Any, words: Sequence[str]) -> list[int]:
    """Of the words, which were joined by spaces. One that the tokenizer drops is read from the first token."""
    starts = itertools.accumulate((len(word) + 1 for word in words), initial=0)
    return [encoding.char_to_token(start) or 0 for start, _ in zip(starts, words, strict=False)]
