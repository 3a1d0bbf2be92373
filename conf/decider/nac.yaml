title: NAC
description: "Park et al.'s matcher: the top cosine against those of the k nearest subjects"
scorer:
  _target_: osrank.deciders.Nac
  k: ${nac.k}
threshold:
  _target_: osrank.deciders.TargetFpir
