# Bhatta et al., Figure 5: the rank of the top subject's one other image. Add a dataset and a matcher.
common:
  protocol.enrolled: 2
  condition: original,blur,downsample
