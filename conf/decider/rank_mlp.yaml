title: Rank MLP
description: Bhatta et al.'s classifier, on the ranks of the top subject's other images
scorer:
  _target_: osrank.deciders.RankClassifier
  mlp: ${mlp}
threshold:
  _target_: osrank.deciders.EvenOdds
