"""Run an experiment, or a sweep of them.

  osrank run                                   simulated data; needs no files or network
  osrank run dataset=folders dataset.root=DIR  a folder of photos for each subject
  osrank run -m condition=original,blur seed=0,1,2 out=outputs/mine
  osrank run multirun=simulated                a ready sweep, open to further overrides

Running again with the same out= does only the cells that are missing or out of date.
"""

import argparse
from pathlib import Path

from osrank.cli.home import HOME


def main(argv: list[str]) -> int:
    arguments = _parser().parse_intermixed_args(argv)

    from osrank.cli.config import CONFIG_NAME, open_hydra
    from osrank.cli.grids import expand_all, split_request

    name, requested = split_request(arguments.overrides)
    with open_hydra(arguments.config_dir) as hydra:
        if arguments.cfg:
            hydra.show_cfg(CONFIG_NAME, requested[0], arguments.cfg, None, arguments.resolve)
            return 0
        grids = expand_all(hydra, requested, arguments.multirun or name is not None)

        from osrank.cli.sweep import run_sweep  # only now, so that a typo fails at once

        run_sweep(hydra, name, grids)
    return 0


def _parser() -> argparse.ArgumentParser:
    groups = [
        *sorted(path for path in (HOME / "conf").iterdir() if path.is_dir()),
        HOME / "multirun",
    ]
    options = [
        f"  {group.name}={' | '.join(names)}"
        for group in groups
        if (names := sorted(path.stem for path in group.glob("*.yaml")))
    ]
    parser = argparse.ArgumentParser(
        prog="osrank run",
        description=__doc__,
        epilog="\n".join(["choices:", *options]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over lists of values")
    parser.add_argument("-c", "--cfg", choices=("job", "hydra", "all"), help="print the settings")
    parser.add_argument("--resolve", action="store_true", help="with --cfg: fill in ${...}")
    parser.add_argument("-cd", "--config-dir", type=Path, help="a folder of your own configs")
    return parser
