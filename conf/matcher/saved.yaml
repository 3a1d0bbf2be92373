# No network: the dataset holds the vectors.
defaults:
  - /common/matcher@_here_
  - _self_

_target_: osrank.matchers.Saved
