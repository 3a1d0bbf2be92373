title: Lenient gap
description: The top score less the second, at a threshold that keeps most mates
scorer:
  _target_: mylab.Gap
threshold:
  _target_: mylab.KeepMates
  share: 0.95
