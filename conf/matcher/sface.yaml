# SFace, OpenCV's small Apache-licensed ONNX model.
defaults:
  - /common/network@_here_
  - _self_

_target_: osrank.matchers.Sface
weights: null # face_recognition_sface_2021dec.onnx; null downloads it
