title: Fusion
description: A threshold on the score against each subject's mean vector
scorer:
  _target_: osrank.deciders.Prototype
threshold:
  _target_: osrank.deciders.FalseMatchRate
  rate: ${false_match_rate}
