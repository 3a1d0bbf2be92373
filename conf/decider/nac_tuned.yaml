title: Tuned NAC
description: NAC, at the threshold best on the training rows
scorer:
  _target_: osrank.deciders.Nac
  k: ${nac.k}
threshold:
  _target_: osrank.deciders.BestAccuracy
labelled_only: true
