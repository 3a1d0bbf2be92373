# Gaussian sensor noise on the 224-pixel crop.
_target_: osrank.conditions.Noise
sigma: 40.0 # in grey levels of 255
