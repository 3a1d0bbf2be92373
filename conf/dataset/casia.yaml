# CASIA-WebFace: a folder for each subject, or InsightFace's train.rec and train.idx.
defaults:
  - /common/photos@_here_
  - _self_

_target_: osrank.datasets.Casia
root: ???
