"""What a person sees in the terminal: names made safe, tables, messages and progress bars."""

import logging
import re
import signal
from collections.abc import Iterable, Sequence
from types import FrameType
from typing import Any

# Control characters, overrides of the writing direction, and bytes that were not text.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out whatever in a name could steer a terminal or forge a line."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def show(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def aligned(rows: Sequence[Sequence[str]], labels: int | None = None) -> list[str]:
    """A table's lines. Columns after the first `labels` are numbers, and keep to the right."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            text.ljust(width) if labels is None or at < labels else text.rjust(width)
            for at, (text, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def prepare_process() -> None:
    """Send messages to standard error, and let SIGTERM unwind the stack as a failure."""
    log = logging.getLogger("osrank")
    log.handlers = [_Messages()]
    log.setLevel(logging.INFO)
    log.propagate = False
    # In a Slurm job, submitit's handler must stay: it lets a pre-empted job live to be requeued.
    if not callable(signal.getsignal(signal.SIGTERM)):
        signal.signal(signal.SIGTERM, _terminate)


class _Messages(logging.StreamHandler):  # type: ignore[type-arg]
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(printable, super().format(record).split("\n")))


def _terminate(number: int, _frame: FrameType | None) -> None:
    raise SystemExit(128 + number)


def progress(description: str, total: int, unit: str = "image") -> Any:
    """A bar on standard error, shown only on a terminal and once the work has taken a second."""
    from tqdm import tqdm

    return tqdm(desc=description, total=total, unit=unit, delay=1, leave=False, disable=None)
