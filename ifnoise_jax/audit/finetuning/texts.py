"""A BERT-family encoder, with all but its embeddings trained."""

import itertools
from collections.abc import Sequence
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
from .casing import with_capitals
from .hub_folders import write_text_folder
from .sequences import Sequences
from .terms import MARKS, marked

BETWEEN_COLUMNS = " ; "  # where a row has over two texts, all but the longest make a pair's second
_ROOMS = (64, 128, 256, 512)
_TOKENS_A_SLOT = 8
_CHARACTERS_A_TOKEN = 40
# With one label a text, a quicker head fits the wrong ones before the encoder has learnt the task.
_SLOW_HEAD_RATE = 3e-4


class TextBackbone(Backbone):
    def __init__(self, reading: Reading, task: Task) -> None:
        super().__init__(reading, task)
        self.encoder = SentenceEncoder(reading.source)
        tensors = reading.source.tensors()
        bert, variables = load_bert(self.encoder.config, tensors, self.encoder.recipe.first_position)
        self.pretrained = variables["params"]
        self.embeddings = {name: self.pretrained.pop(name)["embedding"] for name in ("words", "positions")}
        self.reading = reading._replace(size=min(reading.size, bert.num_positions))
        self.tokenizer = self._tokenizer()
        if reading.reads_case:
            self.tokenizer, self.embeddings["words"] = with_capitals(self.tokenizer, self.embeddings["words"])
        self.embeddings["types"] = np.outer([0, 1], second_text_shift(tensors)).astype(np.float32)
        # A mean cannot be exported for a model whose attention knows distances, so that reads its first
        # token.
        self.module = TunedText(
            bert, self.outputs, not (task.tags_words or bert.relative), bool(task.sides(0))
        )
        if self.module.standardizes and task.units_per_example == 1:
            self.head_rate = _SLOW_HEAD_RATE

    def _tokenizer(self) -> Any:
        from tokenizers import normalizers

        tokenizer = self.encoder.tokenizer
        tokenizer.enable_truncation(self.reading.size)
        if self.encoder.recipe.lower_case:
            tokenizer.normalizer = normalizers.Sequence(
                [normalizers.Lowercase(), *filter(None, [tokenizer.normalizer])]
            )
        return tokenizer

    def _inputs(self, task: Task, previews: Previews, row: int) -> list[list[str]]:
        """As `transformers` would be given them: a text or a pair of texts, for the row or for each of its
        sides.
        """
        longest = _CHARACTERS_A_TOKEN * self.reading.size
        sides = task.sides(row)
        texts = [previews.cells[name][row][:longest] for name in self.reading.columns if name not in sides]
        if sides:
            return [[*filter(None, texts[:1]), previews.cells[name][row][:longest]] for name in sides]
        first = marked(texts[0], [previews.cells[name][row][:longest] for name in self.reading.terms])
        return [[first, BETWEEN_COLUMNS.join(texts[1:])] if texts[1:] else [first]]

    def input_form(self) -> str:
        first, *others = self.reading.columns
        if sides := self.task.sides(0):
            return f"{sides[0]!r} or {sides[1]!r}: alone, or as text_pair where the row has a prompt"
        if not others:
            return repr(first)
        marks = [
            f"{name!r} between '{opening} ' and ' {closing}'"
            for name, (opening, closing) in zip(self.reading.terms, MARKS, strict=False)
        ]
        marking = f" (with the first {' and the first '.join(marks)})" if marks else ""
        joining = f", joined by {BETWEEN_COLUMNS!r}," if others[1:] else ""
        return f"{first!r} as text{marking}, and {' then '.join(map(repr, others))}{joining} as text_pair"

    def _pieces(self, encodings: Sequence[Any]) -> np.ndarray:
        """[4, tokens]: each one's id, type, position and side."""
        return np.hstack(
            [
                [each.ids or [0], each.type_ids or [0], range(len(each) or 1), [side] * (len(each) or 1)]
                for side, each in enumerate(encodings)
            ]
        ).astype(np.int32)

    def read(self, task: Task, previews: Previews) -> Sequences:
        pieces = []
        first_pieces = []
        for row in range(len(previews.ids)):
            encodings = [self.tokenizer.encode(*given) for given in self._inputs(task, previews, row)]
            pieces.append(self._pieces(encodings))
            first_pieces.append(
                _first_pieces(encodings[0], task.page_words(row) or ()) if task.tags_words else []
            )
        lengths = np.array([each.shape[1] for each in pieces])

        def states(row: int) -> np.ndarray:
            ids, types, positions, _ = pieces[row]
            tables = self.embeddings
            return tables["words"][ids] + tables["positions"][positions] + tables["types"][types.clip(0, 1)]

        def pooling(row: int) -> np.ndarray:
            _, _, positions, sides = pieces[row]
            if task.tags_words:
                return np.array(first_pieces[row])[:, None] == positions
            is_read = (sides == np.unique(sides)[:, None]) & (self.module.standardizes | (positions == 0))
            return is_read / is_read.sum(1, keepdims=True)

        starts = task.starts // task.units_per_example
        longest = max(lengths.max(), np.diff(starts).max())
        room = next((each for each in _ROOMS if each >= longest), longest)
        slots = room if task.tags_words else room // _TOKENS_A_SLOT
        return Sequences(
            lengths,
            states,
            pooling,
            starts,
            room,
            slots,
            (lambda row: pieces[row][3]) if self.module.has_sides else None,
        )

    def export(self, params: PyTree, folder: Path) -> None:
        write_text_folder(folder, self, params)


def _first_pieces(encoding: Any, words: Sequence[str]) -> list[int]:
    """Of the words, which were joined by spaces.

    One that the tokenizer drops is read from the first token.
    """
    starts = itertools.accumulate((len(word) + 1 for word in words), initial=0)
    return [encoding.char_to_token(start) or 0 for start, _ in zip(starts, words, strict=False)]
