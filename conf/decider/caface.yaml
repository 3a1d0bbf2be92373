title: CAFace
description: A threshold on the score against each subject's CAFace fusion
scorer:
  _target_: osrank.deciders.Fused
threshold:
  _target_: osrank.deciders.FalseMatchRate
  rate: ${false_match_rate}
