# Simulated vectors, with ND-MFAD's group sizes and a sunglasses probe for each subject.
defaults:
  - override /matcher@_global_.matcher: sim_good
  - _self_

kind: simulated_mfad
subjects: {cm: 500, cf: 500}
scale: 1.0 # multiplies the numbers of subjects
images: 5 # for each subject
dimension: 128
seed: 0 # of the simulated people; the seed of the run leaves them as they are
