# Simulated vectors, with ND-MFAD's group sizes and a sunglasses probe for each subject.
defaults:
  - /common/simulation@_here_
  - _self_
  - override /matcher@_global_.matcher: sim_good

subjects: {cm: 500, cf: 500}
sunglasses: true
