"""Celebrities in Frontal-Profile, as Sengupta et al. ship it."""

import re
from dataclasses import replace
from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.core.records import Dataset, Drop
from osrank.datasets.photos import Photos, read_folders

_IMAGE_FOLDERS = ("cfp-dataset/Data/Images", "Data/Images", "Images", "images")
_KEY = re.compile(r"[^/]+/(frontal|profile)[/_][^/]+", re.IGNORECASE)


class Cfp(Photos):
    """Frontal photos are the originals, and profiles are probes under `condition=profile`."""

    kind: str = "cfp"
    root: Path

    def listed(self) -> Dataset:
        folders = (self.root / name for name in _IMAGE_FOLDERS)
        dataset = read_folders(next(filter(Path.is_dir, folders), self.root), self.label)
        samples, drops = [], list(dataset.drops)
        for sample in dataset.samples:
            if not (pose := _KEY.fullmatch(sample.key)):
                drops.append(Drop("file", sample.key, "neither frontal nor profile"))
            elif pose[1].lower() == "profile":
                samples.append(replace(sample, condition="profile", role="probe"))
            else:
                samples.append(sample)
        if not samples:
            raise OsrankError(
                f"{self.root} holds no photo such as Data/Images/001/frontal/01.jpg; "
                "set dataset.root to the folder that holds CFP's Data"
            )
        return replace(dataset, samples=samples, drops=drops)
