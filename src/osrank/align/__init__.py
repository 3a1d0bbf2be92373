"""Finding a face in a photo and cutting it out."""

from osrank.align.aligners import Aligner, Auto, Box, Landmarks, NoAlign, Yunet
from osrank.align.geometry import Face, central, largest

__all__ = ["Aligner", "Auto", "Box", "Face", "Landmarks", "NoAlign", "Yunet", "central", "largest"]
