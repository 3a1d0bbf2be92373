"""From a dataset's settings to its samples."""

from osrank.core.errors import OsrankError
from osrank.core.records import Dataset, count_drops
from osrank.datasets import settings as kinds
from osrank.datasets.casia import read_casia
from osrank.datasets.folders import read_folders
from osrank.datasets.ijbc import read_ijbc
from osrank.datasets.lfw import read_lfw
from osrank.datasets.manifest import read_manifest
from osrank.datasets.morph import read_morph, with_photos_found
from osrank.datasets.photos import with_crops, with_files_found, with_landmarks
from osrank.datasets.saved import read_saved
from osrank.datasets.simulated import read_simulated


def read_dataset(settings: kinds.DatasetSettings) -> Dataset:
    """Read the labels and find the files. No image is opened."""
    dataset = _listed(settings)
    if isinstance(settings, kinds.Photos) and settings.landmarks:
        dataset = with_landmarks(dataset, settings.landmarks)
    if isinstance(settings, kinds.Photos) and settings.crops:
        dataset = with_crops(dataset, settings.crops)
    elif isinstance(settings, kinds.Morph):
        dataset = with_photos_found(dataset, settings.root)
    elif isinstance(settings, kinds.ListedPhotos | kinds.Ijbc):
        dataset = with_files_found(dataset)
    if not dataset.samples:
        dropped = ", ".join(f"{n:,} × {why}" for why, n in count_drops(dataset.drops).items())
        raise OsrankError(
            f"dataset {dataset.name} has no usable rows ({dropped or 'it lists none'}); "
            "give it a row for each image"
        )
    return dataset


def _listed(settings: kinds.DatasetSettings) -> Dataset:
    match settings:
        case kinds.Folders():
            return read_folders(settings.root, settings.label, settings.subject_from)
        case kinds.Manifest() | kinds.Mfad():
            columns = {str(ours): theirs for ours, theirs in settings.columns.items() if theirs}
            return read_manifest(
                settings.path, settings.label, settings.root, columns, settings.date_order
            )
        case kinds.Morph():
            return read_morph(settings)
        case kinds.Casia():
            return read_casia(settings.root, settings.label)
        case kinds.Ijbc():
            return read_ijbc(settings.root, settings.label)
        case kinds.Lfw():
            return read_lfw(settings)
        case kinds.Embeddings():
            return read_saved(settings)
        case kinds.Simulated() | kinds.SimulatedMfad():
            return read_simulated(settings)
