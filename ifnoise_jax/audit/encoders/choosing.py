"""Which pretrained model encodes a table's texts, and which its images."""

from collections.abc import Collection, Sequence

import regex

from ...errors import InputError, require_known
from ...models import hub
from ...models.hub import Pretrained

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
NONE, _IMAGE_FAMILY = "none", "dinov2"
# English has over three quarters of its words whole in the English vocabulary; its neighbours about half.
_WHOLE_WORDS = 0.65


def requested(names: Sequence[str], for_images: bool) -> Pretrained | None:
    """Of the models that --encoder names, the one for images or the one for text."""
    from ...models.bert import TEXT_FAMILIES

    found = []
    for source in (Pretrained.find(name) for name in names if name.lower() != NONE):
        config = source.settings()
        family = str(config.get("model_type") or config.get("architecture"))
        require_known(f"kind of encoder in {source.name}:", family, (*TEXT_FAMILIES, _IMAGE_FAMILY))
        found += [source] * ((family == _IMAGE_FAMILY) == for_images)
    if len(set(found)) > 1:
        raise InputError(f"--encoder names two models for {'images' if for_images else 'text'}; choose one")
    return found[0] if found else None


def require_used(names: Sequence[str], used: Collection[Pretrained], notes: list[str]) -> None:
    """A default must not run in the place of a model that was asked for."""
    for name in (name for name in names if name.lower() != NONE and Pretrained.find(name) not in used):
        if used:
            raise InputError(f"no column is of the kind, text or images, that the encoder {name} reads")
        notes.append(f"No column is text or images, so the encoder {name} was not used.")


def image_encoder(names: Sequence[str]) -> Pretrained:
    source = requested(names, for_images=True)
    if source is None and NONE in map(str.lower, names):
        raise InputError("images need an encoder; to train on their pixels instead, use --pixels")
    return source or Pretrained.find(hub.DINOV2)


def default_text_encoder(sample: Sequence[str]) -> Pretrained:
    from .sentences import SentenceEncoder

    english = SentenceEncoder(Pretrained.find(ENGLISH))
    words = regex.findall(r"\p{L}[\p{L}\p{M}]*", " ".join(text[:500] for text in sample).lower())
    whole = sum(word.isascii() and english.tokenizer.token_to_id(word) is not None for word in words)
    return english.source if whole >= _WHOLE_WORDS * len(words) else Pretrained.find(MULTILINGUAL)
