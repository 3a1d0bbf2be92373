# Celebrities in Frontal-Profile. Its profiles are the probes of condition=profile.
defaults:
  - /common/photos@_here_
  - _self_

_target_: osrank.datasets.Cfp
root: ??? # the folder that holds Data/Images
