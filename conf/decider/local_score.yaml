title: LocalScore
description: "Su et al.'s score: the prototype cosine plus the cosine with the nearest image"
scorer:
  _target_: osrank.deciders.LocalScore
threshold:
  _target_: osrank.deciders.TargetFpir
