# MobileFaceNet, small enough to fine-tune on a CPU.
defaults:
  - /common/pytorch@_here_
  - _self_

_target_: osrank.matchers.Mobilefacenet
weights: null # model/best/068.ckpt from Xiaoccer/MobileFaceNet_Pytorch
