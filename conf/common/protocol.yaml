# What every protocol has.
fpir: 0.01 # the target of every calibrated threshold
