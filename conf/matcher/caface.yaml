# CAFace's own backbone, with the network that fuses a subject's images.
defaults:
  - /common/pytorch@_here_
  - _self_

_target_: osrank.matchers.Caface
weights: null # CAFace_AdaFaceWebFace4M.ckpt from mk-minchul/caface
