# Bhatta et al., Figure 7: accuracy against the number of ranks. Add a dataset and a matcher.
common:
  protocol.min_images: 9 # the same subjects throughout
  condition: original,blur,downsample
  protocol.enrolled: 2,3,4,5,6,8
  seed: 0,1,2,3,4
