"""Which pretrained model encodes a table's texts, and which its images."""

from collections.abc import Sequence

import regex

from ..errors import InputError
from ..models import hub
from ..models.hub import Pretrained

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
NONE = "none"
# English has over three quarters of its words whole in the English vocabulary; its neighbours about half.
_WHOLE_WORDS = 0.65


def requested(names: Sequence[str], for_images: bool) -> Pretrained | None:
    """Of the models that --encoder names, the one for images or the one for text."""
    for name in (name for name in names if name.lower() != NONE):
        source = Pretrained.find(name)
        if (source.settings().get("model_type") == "dinov2") == for_images:
            return source
    return None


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
