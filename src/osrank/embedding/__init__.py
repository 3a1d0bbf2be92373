"""From samples to vectors: embedded and cached, saved, or simulated."""

from osrank.embedding.embedder import Embedder, FacePolicy
from osrank.embedding.photos import CachedPhotos, open_source
from osrank.embedding.sources import VectorSource

__all__ = ["CachedPhotos", "Embedder", "FacePolicy", "VectorSource", "open_source"]
