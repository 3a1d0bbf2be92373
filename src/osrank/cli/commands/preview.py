"""Draw a contact sheet of aligned faces under each condition."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from osrank.core.errors import OsrankError

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".pdf": "PDF"}
_MAX_FACES = 100


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "osrank preview",
        description=__doc__,
        epilog="example: osrank preview dataset=folders dataset.root=photos "
        "condition=blur condition.sigma=3",
    )
    parser.add_argument("overrides", nargs="*", help="dataset, group, align, condition and seed")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("outputs/preview.png"),
        metavar="FILE",
        help="a .png, .jpg or .pdf file (default: %(default)s)",
    )
    parser.add_argument("--faces", type=int, default=5, metavar="N", help="rows (default: 5)")
    arguments = parser.parse_intermixed_args(argv)
    out = arguments.out.expanduser()
    if out.suffix.lower() not in _FORMATS:
        raise OsrankError(f"cannot draw into {out}; end its name with .png, .jpg or .pdf")
    if not 1 <= arguments.faces <= _MAX_FACES:
        raise OsrankError(f"--faces {arguments.faces} is out of range; choose 1 to {_MAX_FACES}")
    _draw(arguments.overrides, arguments.faces, out)
    print(f"Wrote {out}")
    return 0


def _draw(overrides: list[str], faces: int, out: Path) -> None:
    from osrank.cli.config import load_settings

    settings = load_settings(overrides)

    from osrank.align.aligners import load_aligner
    from osrank.datasets.groups import select_group
    from osrank.datasets.reading import read_dataset
    from osrank.embeddings.previewing import preview
    from osrank.embeddings.sources import alignment_for
    from osrank.files.atomic import replacing

    dataset = read_dataset(settings.dataset)
    if dataset.simulated or dataset.vectors:
        raise OsrankError(
            f"dataset {dataset.name} has no photos to show; "
            "name one that has, such as dataset=folders dataset.root=DIR"
        )
    aligner = load_aligner(alignment_for(dataset, settings.align))
    samples = select_group(dataset, settings.group)
    sheet = preview(samples, aligner, settings.condition, settings.seed, faces)
    with replacing(out, private=True) as draft:
        sheet.save(draft, _FORMATS[out.suffix.lower()], quality=95)
