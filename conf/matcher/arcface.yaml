# ArcFace on InsightFace's IR ResNet.
defaults:
  - /common/pytorch@_here_
  - _self_

_target_: osrank.matchers.Arcface
weights: null # a CVLface or arcface_torch file; null downloads CVLface's
size: null # 18, 34, 50 or 101; null is the file's own, or 101 from the hub
channel_order: null # RGB or BGR; null follows the file's kind or its model.yaml
