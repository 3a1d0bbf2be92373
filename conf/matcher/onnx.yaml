# Any ONNX face model.
defaults:
  - /common/network@_here_
  - _self_

_target_: osrank.matchers.Onnx
weights: ??? # the .onnx file
channel_order: RGB # or BGR
mean: null # the model is fed (pixel - mean) / std, for pixels from 0 to 255
std: null # if both are null, the graph decides; if one is, it is 127.5
crop: template # what it was trained on: template (five-point alignment) or box
training_set: null # e.g. casia, so that results on that dataset are marked
