"""One cell of a sweep, from its settings to its saved result."""
