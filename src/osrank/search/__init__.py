"""Exact cosine search over a gallery."""

from osrank.search.enrolled import NOBODY, Enrolled
from osrank.search.searches import BlindSearches, Matches, Probes, Searches

__all__ = ["NOBODY", "BlindSearches", "Enrolled", "Matches", "Probes", "Searches"]
