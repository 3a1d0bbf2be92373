# Real photos that the dataset labels sunglasses.
defaults:
  - captured
  - _self_

name: sunglasses
