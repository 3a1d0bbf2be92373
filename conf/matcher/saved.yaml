# No network: the dataset holds the vectors.
kind: saved
name: saved # a label for whatever made them
