"""A tag for each word, in the schemes that people use, as spans and back."""

import itertools
import re
from collections.abc import Iterable, Sequence

from ...errors import InputError

Span = tuple[int, int, str]  # its first word, the one after its last, and its type

BIO, IOB1, RUNS, PLAIN = "BIO", "IOB1", "IO", "plain"
# The prefixes of a span's only word, its first, one within it, and its last.
_PREFIXES = {BIO: "BBII", IOB1: "IIII", "BIOES": "SBIE", "BILOU": "UBIL", "BMES": "SBME"}
SCHEMES = (*_PREFIXES, RUNS, PLAIN)
_SEVERAL = re.compile(r"[,;|+/] ?([BIMESLU]-|O$)")
_PREFIXED = re.compile(r"([BIMESLU])[-_](.+)|([BI])", re.IGNORECASE)


def _split(tag: str) -> tuple[str, str]:
    """Its prefix and its type. Either may be blank."""
    if match := _PREFIXED.fullmatch(tag := tag.strip()):
        return (match[1] or match[3]).upper(), match[2] or "span"
    return ("O", "") if tag in ("O", "o") else ("", tag)


def has_prefix(tag: str) -> bool:
    return bool(_PREFIXED.fullmatch(tag))


def types_in(sentences: Iterable[Sequence[str]]) -> set[str] | None:
    """None unless every tag is O or has a prefix."""
    split = [*map(_split, set(itertools.chain.from_iterable(sentences)))]
    return {name for _, name in split} - {""} if all(prefix for prefix, _ in split) else None


def spans_of(tags: Sequence[str], scheme: str = BIO) -> list[Span]:
    """An I that continues nothing begins a span, which is how IOB1 is written and how seqeval reads."""
    if scheme == PLAIN:
        return [(place, place + 1, tag.strip()) for place, tag in enumerate(tags)]
    spans: list[Span] = []
    goes_on = ""
    for place, tag in enumerate(tags):
        prefix, name = ("O", "") if tag == "O" else _split(tag)
        if name and name.casefold() == goes_on and prefix not in ("B", "S", "U"):
            spans[-1] = spans[-1][0], place + 1, name
        elif name:
            spans.append((place, place + 1, name))
        goes_on = "" if prefix in ("E", "S", "L", "U") else name.casefold()
    return spans


def scheme_of(sentences: Sequence[Sequence[str]], where: str) -> str:
    tags = sorted(set(itertools.chain.from_iterable(sentences)))
    prefixes = {_split(tag)[0] for tag in tags}
    bare = [tag for tag in tags if not _split(tag)[0]]
    if bare and all(re.fullmatch(r"-?\d+", tag) for tag in tags):
        raise InputError(
            f"the tags of {where} are numbers, which do not show where a span begins; give their names, "
            "such as B-PER"
        )
    if several := next(filter(_SEVERAL.search, tags), None):
        raise InputError(
            f"{where} has {several!r}, which is several tags; a word can have one, so keep one layer of spans"
        )
    if bare and (prefixes - {"", "O"} or not all(map(str.strip, bare))):
        raise InputError(
            f"{where} has the tag {bare[0]!r}; a tag is O, or a prefix and a type, such as B-PER"
        )
    if bare and (odd := next(filter(re.compile(r"[A-Z]-.+|[-_]").fullmatch, bare), None)) and "O" in prefixes:
        raise InputError(
            f"{where} has the tag {odd!r}, which fits no scheme; a tag is O, or a prefix and a type, "
            "such as B-PER"
        )
    if bare:
        return RUNS if "O" in prefixes else PLAIN
    if "M" in prefixes:
        return "BMES"
    if prefixes & {"E", "S", "L", "U"}:
        return "BIOES" if prefixes & {"E", "S"} else "BILOU"
    firsts = [_split(each[start])[0] for each in sentences[:2000] for start, _, _ in spans_of(each)]
    return IOB1 if 2 * firsts.count("I") > len(firsts) else BIO


def tags_of(spans: Sequence[Span], length: int, scheme: str) -> list[str]:
    """`spans` are in order."""
    tags = ["O"] * length
    before = None
    for start, end, name in spans:
        only, first, within, last = [f"{each}-" for each in _PREFIXES.get(scheme, "")] or [""] * 4
        if scheme == IOB1 and before == (start, name):
            only = first = "B-"
        prefixes = [first, *[within] * (end - start - 2), last] if end - start > 1 else [only]
        tags[start:end] = [prefix + name for prefix in prefixes]
        before = (end, name)
    return tags
