"""The saved form of a sweep and its cells."""
