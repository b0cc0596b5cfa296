"""Text that a spreadsheet would run as a formula gets an apostrophe in a CSV file, and loses it when read."""

import re

_RISKY = re.compile(r"'*(?:[\t\r]|\s*[-=+@])")
_PLAIN_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?%?|[-+]")


def _needs_escape(text: str) -> bool:
    return bool(_RISKY.match(text)) and not _PLAIN_NUMBER.fullmatch(text.strip())


def escaped(text: str) -> str:
    return f"'{text}" if _needs_escape(text) else text


def unescaped(text: str) -> str:
    return text[1:] if text[:1] == "'" and _needs_escape(text[1:]) else text
