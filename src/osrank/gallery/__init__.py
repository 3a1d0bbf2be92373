"""A user's own gallery: enrol, identify, remove."""
