"""Printing text that holds users' names."""

import re
from collections.abc import Iterable

# Control characters, overrides of the writing direction, and bytes that were not text.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out whatever in a name could steer a terminal or forge a line."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def show(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))
