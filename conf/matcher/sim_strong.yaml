# Simulated vectors of a strong matcher.
defaults:
  - simulated
  - _self_

quality: 0.85
