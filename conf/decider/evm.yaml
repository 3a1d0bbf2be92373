title: Extreme Value Machine
description: "Rudd et al.'s score: a Weibull curve over each image's margins to other subjects"
scorer:
  _target_: osrank.deciders.ExtremeValue
  tail: 500 # margins that each curve is fitted to
threshold:
  _target_: osrank.deciders.TargetFpir
