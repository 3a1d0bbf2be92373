"""File names as keys: one spelling and one order on every system."""

import re
import unicodedata

_NUMBERS = re.compile(r"([0-9]{1,200})")


def as_key(name: str) -> str:
    """NFC with forward slashes. A byte of a file name that is not UTF-8 becomes `%e9`."""
    name = name.replace("\\", "/")
    if name.isascii():
        return name
    text = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", text.replace("\\x", "%"))


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts `2.jpg` before `10.jpg`; ties are broken by the text."""
    parts: list[str | int] = list(pieces := _NUMBERS.split(name))
    parts[1::2] = map(int, pieces[1::2])
    return parts, name


def base_name(key: str) -> str:
    """`b.jpg` of `a/b.jpg`."""
    return key.rpartition("/")[2]


def parent_name(key: str) -> str:
    """`b` of `a/b/c.jpg`."""
    return base_name(key.rpartition("/")[0])


def suffix(key: str) -> str:
    """`.jpg` of `a/b.JPG`."""
    _, dot, extension = base_name(key).rpartition(".")
    return f".{extension.lower()}" if dot else ""
