"""Overrides as people type them, made ready for Hydra's grammar."""

import re
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

_PATHS = re.compile(
    r"out|hydra\.(run|sweep)\.dir|weights\.\w+|tracking\.uri"
    r"|\w+\.(root|path|weights|tuned|roles|labels|table|crops|landmarks)"
)
_NAMES = re.compile(
    r"group|tracking\.experiment|dataset\.columns\.\w+|\w+\.(name|train_group|train_condition)"
)
_SWEEP_FUNCTION = re.compile(r"(choice|glob|range|sort|shuffle)\(.*\)")


def prepare(override: str) -> str:
    """Quote paths and names, which Hydra would misread if they hold `(`, `é` or only digits."""
    key, _, value = override.partition("=")
    if key == "decider" and re.fullmatch(r"\w+(,\w+)+", value):
        return f"decider=[{value}]"  # one cell can evaluate them all on the same vectors
    is_path = bool(_PATHS.fullmatch(key))
    written_for_hydra = (
        value in ("", "null") or value[0] in "'\"" or _SWEEP_FUNCTION.fullmatch(value)
    )
    if written_for_hydra or not (is_path or _NAMES.fullmatch(key)):
        return override
    is_one_path = is_path and (
        key == "out" or key.endswith(".dir") or Path(value).expanduser().exists()
    )
    values = [value] if is_one_path else value.split(",")
    return f"{key}={','.join(_literal(each, is_path) for each in values)}"


def quoted(value: str) -> str:
    return QuotedString(value, Quote.single).with_quotes()


def _literal(value: str, is_path: bool) -> str:
    if value == "null":
        return value
    if is_path and value.startswith("~"):
        value = str(Path(value).expanduser())
    return quoted(value)
