title: Tuned fusion
description: Fusion, at the threshold best on the training rows
scorer:
  _target_: osrank.deciders.Prototype
threshold:
  _target_: osrank.deciders.BestAccuracy
labelled_only: true
