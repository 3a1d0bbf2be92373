"""Damage done to an aligned crop: the probe conditions."""
