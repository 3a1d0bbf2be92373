# The crop that the matcher was trained on: box for FaceNet, resnet50 and vgg19, or else yunet.
defaults:
  - yunet
  - _self_

_target_: osrank.align.Auto
margin: null # for a matcher that takes boxes; null is that of align=box
