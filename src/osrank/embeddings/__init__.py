"""From samples to vectors: extracted and cached, saved, or simulated."""
