"""Fill the cache for a sweep before it runs, split over several jobs.

It takes the overrides of `osrank run -m`, a Hydra launcher among them:

  osrank embed --shards 32 multirun=morph dataset.root=DIR hydra/launcher=slurm_gpu
"""

import argparse
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from osrank.core.errors import OsrankError


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="osrank embed",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument("--shards", type=int, default=1, help="the number of jobs")
    parser.add_argument("-m", "--multirun", action="store_true", help="always assumed")
    parser.add_argument("-cd", "--config-dir", type=Path, help="a folder of your own configs")
    arguments = parser.parse_intermixed_args(argv)

    from osrank.cli.config import CONFIG_NAME, open_hydra
    from osrank.cli.grids import MAX_CELLS, expand_all, launcher_folder, split_request
    from osrank.core.paths import cache_folder
    from osrank.experiments import prefill
    from osrank.experiments.checks import check_cell, check_files
    from osrank.experiments.inputs import Inputs

    if not 1 <= arguments.shards <= MAX_CELLS:
        raise OsrankError(f"--shards must be at least 1, and at most {MAX_CELLS:,}")
    _, requested = split_request(arguments.overrides)
    with open_hydra(arguments.config_dir) as hydra:
        grids = expand_all(hydra, requested, multirun=True)
        cells = [cell for grid in grids for cell in grid.cells]
        cells += [cell.trained_on for cell in cells if cell.trained_on]
        inputs = Inputs()
        for cell in cells:
            prefill.photos_of(cell, inputs)
            check_files(cell, inputs)
            check_cell(cell, inputs)
        files = (cells[0].out or Path("outputs")).absolute() / ".hydra" / uuid.uuid4().hex
        jobs = [
            *(override for override in requested[0] if override.lstrip("+").startswith("hydra")),
            launcher_folder(files),
            f"+shard=range({arguments.shards})",
        ]
        for step in (prefill.find_faces, prefill.embed):
            hydra.multirun(CONFIG_NAME, partial(_run_shard, step, cells, arguments.shards), jobs)
    print(f"The vectors are in {cache_folder()}")
    return 0


def _run_shard(step: Callable[..., None], cells: Sequence[Any], shards: int, config: Any) -> None:
    from osrank.cli.main import prepare_process
    from osrank.experiments.inputs import Inputs

    prepare_process()
    step(cells, Inputs(), config.shard, shards)
