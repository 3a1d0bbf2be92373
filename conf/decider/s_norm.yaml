title: Adaptive S-norm
description: The prototype cosine, standardised by the probe's and the subject's nearest others
scorer:
  _target_: osrank.deciders.SNorm
  k: 300 # subjects in each cohort
threshold:
  _target_: osrank.deciders.TargetFpir
