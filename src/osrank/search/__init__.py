"""Exact cosine search over a gallery."""
