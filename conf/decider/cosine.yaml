title: Cosine
description: A threshold on the cosine to each subject's prototype
scorer:
  _target_: osrank.deciders.Prototype
threshold:
  _target_: osrank.deciders.TargetFpir
