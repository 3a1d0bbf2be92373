# Tune the matcher's BatchNorm layers on the gallery: Park et al.'s method.
defaults:
  - /common/finetune@_here_
  - _self_

_target_: osrank.training.settings.BatchNorm
head_bn: false # also tune the BatchNorm1d after the last linear layer
