"""Names the code that is installed, so that what it computed is never reused by other code."""

import hashlib
import re
import sys
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from osrank.core.hashing import digest

SOURCE = Path(__file__).resolve().parents[1]

# The libraries whose versions can change a number. Some come in several builds.
_PIXELS = r"numpy|scipy|torch|pillow.*|opencv.*|onnx.*|albu(mentations|core)"
_TRAINING = r"(pytorch.)?lightning|torchmetrics"


@cache
def code_digest(*packages: str, trains: bool = False) -> str:
    """Changes with the source of these packages of osrank, and with the libraries' versions.

    Lightning and torchmetrics count only for code that `trains`.
    """
    files = {
        path.relative_to(SOURCE).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for package in packages
        for path in (SOURCE / package).rglob("[!.]*.py")
    }
    libraries = {
        name: version
        for name, version in library_versions().items()
        if trains or re.fullmatch(_PIXELS, name)
    }
    return digest(files, libraries, sys.version_info[:2])


@cache
def library_versions() -> dict[str, str]:
    """By the name of the installed build, such as `onnxruntime-gpu`."""
    versions: dict[str, str] = {}
    for distribution in distributions():
        metadata = distribution.metadata
        name = str(metadata["Name"]).lower()
        if re.fullmatch(f"{_PIXELS}|{_TRAINING}", name):
            versions.setdefault(name, metadata["Version"])  # the first on the path is imported
    return dict(sorted(versions.items()))
