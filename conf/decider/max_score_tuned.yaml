title: Tuned max score
description: Max score, at the threshold best on the training rows
scorer:
  _target_: osrank.deciders.MaxScore
threshold:
  _target_: osrank.deciders.BestAccuracy
labelled_only: true
