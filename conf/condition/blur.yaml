# Gaussian blur of the 224-pixel crop.
kind: blur
sigma: 5.0  # in pixels; the kernel spans four sigma each way, so 41 pixels here
