# Simulated vectors, with the group sizes that Bhatta et al. took from MORPH.
defaults:
  - /common/simulation@_here_
  - _self_
  - override /matcher@_global_.matcher: sim_good

subjects: {aam: 4500, cm: 2000, aaf: 1500, cf: 1000}
