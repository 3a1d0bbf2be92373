"""One module for each section of the report. Each returns None where it has nothing to show."""
