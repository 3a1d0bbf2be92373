"""A user's own gallery: enrol, identify, check, remove and tune. Start at `gallery.py`."""
