# Tune a new 1 x 1 convolution beside each 3 x 3 one on the gallery.
defaults:
  - /common/finetune@_here_
  - _self_

_target_: osrank.training.settings.Adapter
learning_rate: 0.0001
