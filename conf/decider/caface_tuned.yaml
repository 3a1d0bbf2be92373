title: Tuned CAFace
description: CAFace, at the threshold best on the training rows
scorer:
  _target_: osrank.deciders.Fused
threshold:
  _target_: osrank.deciders.BestAccuracy
labelled_only: true
