# Every decider as the gallery grows; each gallery holds the smaller ones. Add a dataset and a matcher.
common:
  condition: original,blur,downsample
  protocol.subject_share: 0.125,0.25,0.5,1
  seed: 0,1,2,3,4
