"""CASIA-WebFace, as folders or as InsightFace's RecordIO."""

from pathlib import Path

from osrank.core.records import Dataset
from osrank.datasets.folders import read_folders
from osrank.datasets.recordio import read_recordio


def read_casia(root: Path, name: str) -> Dataset:
    records = root if root.suffix == ".rec" else root / "train.rec"
    return read_recordio(records, name) if records.is_file() else read_folders(root, name)
