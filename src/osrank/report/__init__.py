"""Saved results to tables, figures and one HTML file."""
