# Simulated vectors, with the group sizes that paper 1 took from MORPH.
defaults:
  - override /matcher@_global_.matcher: sim_good
  - _self_

kind: simulated
subjects: {aam: 4500, cm: 2000, aaf: 1500, cf: 1000}
scale: 1.0 # multiplies the numbers of subjects
images: 5 # for each subject
dimension: 128
seed: 0 # of the simulated people; the seed of the run leaves them as they are
