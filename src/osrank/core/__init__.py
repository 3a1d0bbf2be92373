"""Records, errors, seeds and other ground that every layer stands on."""
