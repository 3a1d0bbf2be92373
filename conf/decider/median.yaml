title: Median classifier
description: Those ranks, given to the class with the nearer median
scorer:
  _target_: osrank.deciders.NearestCentre
  centre: median
threshold:
  _target_: osrank.deciders.EvenOdds
