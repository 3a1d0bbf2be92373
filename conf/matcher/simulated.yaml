# Simulated vectors of a matcher of any quality. Its name must start with "sim".
defaults:
  - /common/matcher@_here_
  - _self_

_target_: osrank.matchers.Simulated
quality: 0.7 # above 0, up to 1
