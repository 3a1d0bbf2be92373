# FaceNet (InceptionResnetV1), trained on detector boxes, so align=box is its default.
defaults:
  - /common/pytorch@_here_
  - _self_

_target_: osrank.matchers.Facenet
weights: null # 20180402-114759-vggface2.pt from timesler/facenet-pytorch
input_size: 160 # as trained; Bhatta et al. feed every network 112
