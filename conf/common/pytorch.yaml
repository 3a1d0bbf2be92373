# What every network in PyTorch has.
defaults:
  - network
  - _self_

weights: null
training_set: null # what the weights were trained on, if not the usual set; picks a hub release
half: false # on a GPU, float16 without the check that `precision: auto` makes
