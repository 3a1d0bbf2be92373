# Simulated vectors of a good matcher.
defaults:
  - simulated
