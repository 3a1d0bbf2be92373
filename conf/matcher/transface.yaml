# TransFace, a vision transformer.
defaults:
  - /common/pytorch@_here_
  - _self_

_target_: osrank.matchers.Transface
weights: null # a .pt file from DanJun6737/TransFace
size: null # S, B or L; null is the file's own
