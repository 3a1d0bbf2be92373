"""What a test does when its data or its program is absent."""

import os
import shutil

import pytest


def absent(reason):
    """Skip the test, or fail it under `.ci/run`, which must leave nothing untested."""
    (pytest.fail if os.environ.get("OSRANK_REQUIRE_ALL") else pytest.skip)(reason)


def program(name, *folders):
    """The path of a program on PATH or in one of the `folders`."""
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    return found or absent(f"{name} is not installed")
