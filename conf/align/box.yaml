# Cut out YuNet's box, as FaceNet, resnet50 and vgg19 were trained.
defaults:
  - yunet
  - _self_

_target_: osrank.align.Box
margin: 0.1 # added on every side, as a share of the box
