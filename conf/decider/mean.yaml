title: Mean classifier
description: Those ranks, given to the class with the nearer mean
scorer:
  _target_: osrank.deciders.NearestCentre
  centre: mean
threshold:
  _target_: osrank.deciders.EvenOdds
