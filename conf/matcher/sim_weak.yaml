# Simulated vectors of a weak matcher.
defaults:
  - simulated
  - _self_

quality: 0.25
