# What every face network has.
defaults:
  - matcher
  - _self_

mirror: false # average the outputs for each crop and its mirror image
