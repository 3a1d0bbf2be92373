"""One reader for each way that people hold faces, and the simulator."""

from osrank.core.records import Dataset, Drop, Sample
from osrank.datasets.casia import Casia
from osrank.datasets.cfp import Cfp
from osrank.datasets.ijbc import Ijbc
from osrank.datasets.lfw import Lfw
from osrank.datasets.morph import Morph
from osrank.datasets.photos import Folders, Manifest
from osrank.datasets.samples import arrange
from osrank.datasets.saved import Embeddings
from osrank.datasets.scores import Scores
from osrank.datasets.settings import Reader, Source, read_dataset
from osrank.datasets.simulated import Simulated
from osrank.files.images import FileImage

__all__ = [
    "Casia",
    "Cfp",
    "Dataset",
    "Drop",
    "Embeddings",
    "FileImage",
    "Folders",
    "Ijbc",
    "Lfw",
    "Manifest",
    "Morph",
    "Reader",
    "Sample",
    "Scores",
    "Simulated",
    "Source",
    "arrange",
    "read_dataset",
]
