"""Ways to decide whether the top match is really in the gallery."""
