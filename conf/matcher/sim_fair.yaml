# Simulated vectors of a matcher like MobileFaceNet on LFW.
defaults:
  - simulated
  - _self_

quality: 0.5
