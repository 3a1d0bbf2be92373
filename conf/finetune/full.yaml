# Tune every weight of the matcher on the gallery.
defaults:
  - /common/finetune@_here_
  - _self_

_target_: osrank.training.settings.Full
learning_rate: 0.0001
