"""Pure functions from scores to rates, thresholds and intervals."""
