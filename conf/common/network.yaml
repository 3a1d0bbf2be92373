# What every face network has.
defaults:
  - matcher
  - _self_

mirror: false # average the outputs for each crop and its mirror image
precision: auto # the fastest that agrees with float32 on this device; or float32
tuned: null # a file of changes saved by fine-tuning these weights
