# Fitted under one condition and tested under another, since a real probe has no label.
# Add a dataset and a matcher. For groups, add: group=cm,cf protocol.train_group=cm,cf
common:
  protocol.train_condition: original,blur,downsample
  condition: original,blur,downsample
  seed: 0,1,2,3,4
