"""How soon the command answers, against importing the libraries that it is built on.

python benchmarks/startup.py
"""

import subprocess
import sys
import timeit
from functools import partial

STACK = "import osrank, torch, lightning, torchmetrics, mlflow, albumentations, hydra"


def seconds(*arguments: str) -> float:
    run = partial(subprocess.run, [sys.executable, *arguments], capture_output=True)
    return min(timeit.repeat(run, number=1, repeat=5))


def main() -> None:
    stack = seconds("-c", STACK)
    print(f"importing the stack: {stack:.2f} s")
    for command in ("--help", "run --help", "run mlp.dropuot=0", "run mlp.dropout=high"):
        taken = seconds("-m", "osrank.cli", *command.split())
        print(f"osrank {command}: {taken:.2f} s, {taken / stack:.3f} of it")


if __name__ == "__main__":
    main()
