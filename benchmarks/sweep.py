"""The 104-cell simulated sweep, start to report, against the baseline's training alone.

python benchmarks/sweep.py ../shared/baselines/plain_lightning.py
"""

import argparse
import csv
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from training import FULL_SIZE, seconds_for_baseline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", help="the path of plain_lightning.py")
    baseline = parser.parse_args().baseline
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "osrank.cli", "run", "multirun=simulated", "out=sweep"]
        one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run(command, cwd=folder, env=one_thread, check=True, capture_output=True)
        with Path(folder, "sweep", "results.csv").open() as table:
            cells = [row for row in csv.DictReader(table) if row["decider"] == "rank_mlp"]
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    ours = used.ru_utime + used.ru_stime
    rows = sum(2 * (int(cell["gallery_subjects"]) - int(cell["n_mated"])) for cell in cells)
    print(f"osrank    {ours:7.2f} CPU s for {len(cells)} cells and {rows:,} training rows")
    theirs = seconds_for_baseline(baseline, FULL_SIZE, 20) * rows / FULL_SIZE
    print(f"scaled to those rows, {theirs:.0f} CPU s: {theirs / ours:.1f} times less CPU time")


if __name__ == "__main__":
    main()
