"""Finds the command, and turns a failure into one line and an exit status."""

import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from types import FrameType

from osrank import __version__
from osrank.cli.printing import printable
from osrank.core.errors import OsrankError

COMMANDS = {
    "run": "run an experiment, or with -m a sweep",
    "report": "rebuild the report of a sweep, or compare several",
    "ui": "open the MLflow UI on this machine",
    "enrol": "add faces to a gallery",
    "identify": "ask whether faces are in a gallery",
    "gallery": "list, remove, describe or tune a gallery's subjects",
    "inspect": "show what a dataset holds",
    "preview": "draw aligned faces under each condition",
    "verify": "check a matcher by 1:1 verification",
    "embed": "fill the cache ahead of a sweep",
}
USAGE = "\n".join(
    [
        "usage: osrank COMMAND ...\n",
        *(f"  {name:<10}{summary}" for name, summary in COMMANDS.items()),
        "\n'osrank COMMAND --help' says more.",
    ]
)


def main(argv: Sequence[str] | None = None) -> int:
    """The entry point of the `osrank` command."""
    name, *arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help", "--version"):
        print(__version__ if name == "--version" else USAGE)
        return 0
    prepare_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may lie outside the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if name not in COMMANDS:
            raise OsrankError(f"unknown command {name!r}; choose from {', '.join(COMMANDS)}")
        status: int = import_module(f"osrank.cli.commands.{name}").main(arguments)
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


def prepare_process() -> None:
    """Send messages to standard error, and let SIGTERM unwind the stack as a failure."""
    log = logging.getLogger("osrank")
    log.handlers = [_Messages()]
    log.setLevel(logging.INFO)
    log.propagate = False
    signal.signal(signal.SIGTERM, _terminate)


class _Messages(logging.StreamHandler):  # type: ignore[type-arg]
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(printable, super().format(record).split("\n")))


def _terminate(number: int, _frame: FrameType | None) -> None:
    raise SystemExit(128 + number)
