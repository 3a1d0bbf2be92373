# Gaussian sensor noise on the 224-pixel crop.
kind: noise
sigma: 40.0  # in grey levels of 255
