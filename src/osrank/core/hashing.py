"""Digests and seeds that are the same on every machine, and digests of the code in use.

What some code computed must never be reused by other code.
"""

import hashlib
import json
import re
import sys
import uuid
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

SOURCE = Path(__file__).resolve().parents[1]

# The libraries whose versions can change a number. Some come in several builds.
_PIXELS = r"numpy|scipy|torch|pillow.*|opencv.*|openvino|onnx.*|albu(mentations|core)"
_TRAINING = r"(pytorch.)?lightning|pytorch.optimizer|torchmetrics"
_FIRST_SEEN: dict[str, str] = {}  # by outside package


def digest(*parts: object) -> str:
    """SHA-256 of JSON-like values; paths and dates count as their text."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def file_digest(path: Path) -> str:
    """SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remembered_digest(path: Path) -> str:
    """The same, read once in a process for as long as the file's size and time stay."""
    status = path.stat()
    return _digest_once(path.resolve(), status.st_size, status.st_mtime_ns)


@cache
def _digest_once(path: Path, size: int, modified: int) -> str:
    return file_digest(path)


def derive_seed(*parts: str | int) -> int:
    """A 63-bit number that depends only on `parts`: the run's seed, a purpose, perhaps a key."""
    text = "\0".join(map(str, parts)).encode(errors="surrogateescape")
    return int.from_bytes(hashlib.sha256(text).digest()[:8], "big") >> 1


def generator(*parts: str | int) -> "np.random.Generator":
    """A random stream of its own for each `parts`."""
    import numpy as np  # not before, so that a wrong setting is refused without it

    return np.random.default_rng(derive_seed(*parts))


@cache
def code_digest(*packages: str, trains: bool = False) -> str:
    """Changes with the source of these packages of osrank, and with the libraries' versions.

    The libraries for training count only for code that `trains`.
    """
    libraries = {
        name: version
        for name, version in library_versions().items()
        if trains or re.fullmatch(_PIXELS, name)
    }
    return digest(source_digest(*packages), libraries, sys.version_info[:2])


@cache
def source_digest(*packages: str) -> str:
    """Changes with the source of these packages of osrank."""
    paths = (path for package in packages for path in (SOURCE / package).rglob("[!.]*.py"))
    return digest({path.relative_to(SOURCE).as_posix(): file_digest(path) for path in paths})


def outside_code_digest(modules: frozenset[str]) -> str:
    """Changes with the source of the packages that hold `modules`, unless they are osrank.

    The user's other modules that those import count too, but not installed libraries that they do.
    """
    packages = {name.partition(".")[0] for name in modules} - {"osrank"}
    return digest([_package_digest(name) for name in sorted(packages)])[:16] if packages else ""


def reread_outside_code() -> None:
    """For the start of a run in a process that lives on, such as a notebook's."""
    _package_digest.cache_clear()


@cache
def _package_digest(package: str) -> str:
    """Matches no other if the source has no file, or has changed while this process ran.

    Nobody can tell then which version Python holds.
    """
    hashes, waiting, seen = [], [package], {package, "osrank"}
    while waiting:
        for path in _source_files(waiting.pop()):
            source = path.read_bytes()
            hashes.append(hashlib.sha256(source).hexdigest())
            if not _is_installed(path):
                imported = set(_imported(source)) - seen
                waiting += [name for name in imported if _is_local(name)]
                seen |= imported
    now = digest(sorted(hashes))
    return now if hashes and _FIRST_SEEN.setdefault(package, now) == now else uuid.uuid4().hex


def _source_files(package: str) -> list[Path]:
    return [
        path
        for place in _places(package)
        for path in (place.rglob("[!.]*.py") if place.is_dir() else [place])
    ]


def _places(package: str) -> list[Path]:
    """A package's folders, or a module's file."""
    names: Iterable[str | None] = []
    if package == "__main__":
        names = [getattr(sys.modules[package], "__file__", None)]
    elif spec := find_spec(package):
        names = spec.submodule_search_locations or [spec.origin]
    return [Path(name) for name in names if name and Path(name).exists()]


def _imported(source: bytes) -> Iterator[str]:
    for first, listed in re.findall(rb"^\s*(?:from\s+(\w+)|import\s+(\w[\w., ]*))", source, re.M):
        for name in (first or listed).decode().split(","):
            yield name.strip().partition(" ")[0].partition(".")[0]


def _is_local(package: str) -> bool:
    known = package.isidentifier() and package not in sys.stdlib_module_names
    return known and not all(map(_is_installed, _places(package)))


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


@cache
def library_versions() -> dict[str, str]:
    """By the name of the installed build, such as `onnxruntime-gpu`."""
    from importlib.metadata import distributions

    versions: dict[str, str] = {}
    for distribution in distributions():
        metadata = distribution.metadata
        name = str(metadata["Name"]).lower()
        if re.fullmatch(f"{_PIXELS}|{_TRAINING}", name):
            versions.setdefault(name, metadata["Version"])  # the first on the path is imported
    return dict(sorted(versions.items()))
