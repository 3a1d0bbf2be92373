"""The osrank command: its arguments, and what it prints. Start at `main.py`."""

import argparse
from collections.abc import Callable
from inspect import getdoc


def parser_for(command: Callable[..., int], epilog: str = "") -> argparse.ArgumentParser:
    """A command's parser, which its docstring describes."""
    parser = argparse.ArgumentParser(
        f"osrank {command.__name__}",
        description=getdoc(command),
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_config_dir(parser)
    return parser


def add_config_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-cd", "--config-dir", metavar="DIR", help="a folder of your own configs")
