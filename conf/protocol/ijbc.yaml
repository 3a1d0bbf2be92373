# IJB-C's own 1:N protocol: pooled templates, with G1 and G2 searched apart and averaged.
kind: ijbc
fpir: 0.01 # the target of every threshold
