# IJB-C's own 1:N protocol: pooled templates, with G1 and G2 searched apart and averaged.
defaults:
  - /common/protocol@_here_
  - _self_

_target_: osrank.protocols.Ijbc
