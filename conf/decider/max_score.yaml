title: Max score
description: A threshold on the score of the best single image
scorer:
  _target_: osrank.deciders.MaxScore
threshold:
  _target_: osrank.deciders.FalseMatchRate
  rate: ${false_match_rate}
