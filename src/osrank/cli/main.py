"""Finds the command, and turns a failure into one line and an exit status."""

import io
import os
import re
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from osrank import __version__
from osrank.core.errors import OsrankError
from osrank.core.terminal import prepare_process, printable

# The module of each. Its function of the same name takes the arguments and gives the exit status.
COMMANDS = {
    "run": ("sweeps", "run an experiment, or with -m a sweep"),
    "report": ("sweeps", "rebuild the report of a sweep, or compare several"),
    "ui": ("sweeps", "open the MLflow UI on this machine"),
    "decide": ("cells", "apply a decider that was fitted on score lists to new ones"),
    "export": ("cells", "save a cell's searches as score files, or its vectors"),
    "enrol": ("galleries", "add faces to a gallery"),
    "identify": ("galleries", "ask whether faces are in a gallery"),
    "gallery": ("galleries", "list, check, remove, describe or tune a gallery's subjects"),
    "inspect": ("data", "show what a dataset holds"),
    "preview": ("data", "draw aligned faces under each condition"),
    "verify": ("data", "check a matcher by 1:1 verification"),
    "embed": ("sweeps", "fill the cache ahead of a sweep"),
}
USAGE = "\n".join(
    [
        "usage: osrank COMMAND ...\n",
        *(f"  {name:<10}{summary}" for name, (_, summary) in COMMANDS.items()),
        "\n'osrank COMMAND --help' says more.",
    ]
)


def main(argv: Sequence[str] | None = None) -> int:
    """The entry point of the `osrank` command."""
    name, *arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help", "--version"):
        print(__version__ if name == "--version" else USAGE)
        return 0
    if name in ("-sc", "--shell-completion"):  # as Hydra's scripts for the shells call it
        folder = re.search(r"(?:-cd|--config-dir)[ =]+(\S+) ", os.environ.get("COMP_LINE", ""))
        if "".join(arguments).startswith("query") and not _completes_overrides():
            return 0
        name, arguments = "run", [name, *arguments, *(["-cd", folder[1]] if folder else [])]
    prepare_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may lie outside the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if name not in COMMANDS:
            raise OsrankError(f"unknown command {name!r}; choose from {', '.join(COMMANDS)}")
        status: int = getattr(import_module(f"osrank.cli.{COMMANDS[name][0]}"), name)(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OsrankError, OSError) as error:
        print(printable(f"osrank: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("osrank: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    return status


def _completes_overrides() -> bool:
    """Complete a command's name here. After one, leave Hydra a line of just the overrides."""
    _, *words = re.split(r"\s+", os.environ.get("COMP_LINE", "osrank ").lstrip())
    if len(words) < 2:
        print(" ".join(name for name in COMMANDS if name.startswith("".join(words))))
        return False
    *earlier, last = words[1:]
    overrides = [
        word for word in earlier if "=" in word and not word.startswith(("-", "multirun="))
    ]
    os.environ["COMP_LINE"] = " ".join(["osrank", "-m", *overrides, last])
    return not last.startswith("-")
