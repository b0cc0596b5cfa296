"""A pretrained sentence encoder: a BERT, with the tokenizer and pooling that its folder describes."""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ...errors import InputError
from ...models.bert import load_bert
from ...models.hub import WEIGHTS, Pretrained
from ...support.progress import with_progress
from .frozen import (
    Computed,
    cached_features,
    content_key,
    on_every_device,
    quickest_forward,
    two_at_a_time,
)
from .packing import rows_by_length
from .sentence_recipes import Recipe, Step, head_of, recipe_of

_TOKENS_A_DEVICE = 1024
_WORTH_TWO_PROGRAMS = 20  # batches
_CHARACTERS_A_TOKEN = 40  # no token is longer, so the rest of a text need not be tokenized


class SentenceEncoder:
    def __init__(self, source: Pretrained, recipe: Recipe | None = None) -> None:
        self.source = source
        self.config = source.settings()
        self.recipe = recipe or recipe_of(source)
        self.max_tokens = self.recipe.max_tokens

    @functools.cached_property
    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        path = self.source.require("tokenizer.json")
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises a bare Exception
            raise InputError(f"the tokenizer of {self.source.name} is damaged ({error})") from None
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_tokens)
        return tokenizer

    def fetch(self) -> None:
        """Gets every file that encoding needs."""
        self.source.require(WEIGHTS)
        self._head()

    def _head(self) -> Step:
        prompt = self.tokenizer.encode(self.recipe.prompt)
        closing = prompt.special_tokens_mask[-1:] == [1]
        return head_of(self.source, self.recipe, len(prompt.ids) - closing if self.recipe.prompt else 0)

    def computed(
        self,
        ids: Sequence[list[int]],
        head: Callable[[int, np.ndarray], np.ndarray],
        middle: bool,
        wanted: list[int],
    ) -> Computed:
        """`head` makes a text's features of its number and its tokens' states."""
        try:
            module, variables = load_bert(self.config, self.source.tensors(), self.recipe.first_position)
        except KeyError as error:
            raise InputError(f"{self.source.name} is not a BERT-family model: it lacks {error}") from None
        batches = []
        for room, places in rows_by_length([len(ids[text]) for text in wanted]).items():
            rows = [[wanted[place] for place in row] for row in places]
            count = jax.local_device_count() * (_TOKENS_A_DEVICE // room if len(rows) > 4 else 1)
            batches += [((count, room), rows[start : start + count]) for start in range(0, len(rows), count)]

        def packed(shape: tuple[int, int], rows: list[list[int]]) -> tuple[dict[int, Any], list[np.ndarray]]:
            tokens, segments, positions = np.zeros((3, *shape), np.int32)
            spans = {}
            for line, row in enumerate(rows):
                for text, end in zip(row, np.cumsum([len(ids[text]) for text in row]), strict=True):
                    spans[text] = span = line, slice(end - len(ids[text]), end)
                    tokens[span] = ids[text]
                    segments[span] = len(spans)
                    positions[span] = range(len(ids[text]))
            return spans, [tokens, segments, positions]

        def forward_for(products: Any) -> Callable[..., np.ndarray]:
            apply = functools.partial(module.clone(products=products).apply, middle=middle)
            return on_every_device(apply, variables)

        is_long = len(batches) >= _WORTH_TWO_PROGRAMS
        forward = quickest_forward(
            forward_for, (self.source.revision, middle), is_long, packed(*batches[0])[1]
        )

        def encoded(batch: tuple[tuple[int, int], list[list[int]]]) -> tuple[list[int], list[np.ndarray]]:
            spans, arrays = packed(*batch)
            outputs = forward(*arrays)
            return list(spans), [head(text, outputs[span]).astype(np.float32) for text, span in spans.items()]

        return two_at_a_time(encoded, with_progress(batches, f"Encoding {len(wanted):,} texts"))

    def encode(self, texts: Sequence[str]) -> tuple[np.ndarray, int]:
        """Vectors of length 1, and the number of texts that were cut."""
        texts = [
            (self.recipe.prompt + text).strip()[: _CHARACTERS_A_TOKEN * self.max_tokens] for text in texts
        ]
        ids = []
        cut = 0
        for start in range(0, len(texts), 4096):
            part = texts[start : start + 4096]
            for each in self.tokenizer.encode_batch(
                [*map(str.lower, part)] if self.recipe.lower_case else part
            ):
                ids.append(each.ids or [0])
                cut += bool(each.overflowing)
        identity = self.source.revision, json.dumps(self.recipe)
        keys = [content_key(identity, text.encode(errors="replace")) for text in texts]
        head = functools.cache(self._head)
        compute = functools.partial(self.computed, ids, lambda _, states: head()(states), False)
        vectors = np.array(cached_features(keys, compute))
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
        return vectors.round(6), cut  # a dead unit's rounding error would be scaled up into a feature


def load_text_encoder(
    name: str,
) -> tuple[Any, dict[str, Any], Callable[[Sequence[str], int], dict[str, np.ndarray]]]:
    """A pretrained BERT-family model in Flax, to fine-tune.

    Args:
        name: on the Hugging Face hub, such as "sentence-transformers/all-MiniLM-L6-v2", or a folder.

    Returns:
        A linen module `(ids, mask) -> [B, length, width]`; its variables; and `tokenize(texts, length)`,
        which gives `{"ids": [N, length], "mask": [N, length]}`.
    """
    encoder = SentenceEncoder(Pretrained.find(name))

    def tokenize(texts: Sequence[str], length: int) -> dict[str, np.ndarray]:
        if not 2 < length <= encoder.max_tokens:
            raise InputError(f"length must be from 3 to this model's {encoder.max_tokens}")
        encoder.tokenizer.enable_truncation(length)
        encoder.tokenizer.enable_padding(length=length, pad_id=encoder.config.get("pad_token_id") or 0)
        encoded = encoder.tokenizer.encode_batch(list(texts))
        return {
            "ids": np.array([each.ids for each in encoded], np.int32),
            "mask": np.array([each.attention_mask for each in encoded], np.int32),
        }

    return *load_bert(encoder.config, encoder.source.tensors(), encoder.recipe.first_position), tokenize
