# Tune the matcher's last block of convolutions on the gallery.
defaults:
  - /common/finetune@_here_
  - _self_

_target_: osrank.training.settings.Partial
