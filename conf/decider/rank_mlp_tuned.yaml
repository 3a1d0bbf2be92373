title: Tuned rank MLP
description: The rank MLP, trained for longer or on log ranks where that validates better
scorer:
  _target_: osrank.deciders.rank_classifier.TunedRankClassifier
  mlp: ${mlp}
  steps: 4000 # as many as Bhatta et al.'s twenty epochs take on their largest group
threshold:
  _target_: osrank.deciders.EvenOdds
