# Park et al.'s VGG19, trained on detector boxes, so align=box is its default.
defaults:
  - /common/pytorch@_here_
  - _self_

_target_: osrank.matchers.Vgg19
weights: null # the .chkpt file from 1ho0jin1/OSFI-by-FineTuning
