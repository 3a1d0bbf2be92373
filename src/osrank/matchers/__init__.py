"""Face networks: their specs, architectures and weights."""
