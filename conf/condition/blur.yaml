# Gaussian blur of the 224-pixel crop.
_target_: osrank.conditions.Blur
sigma: 5.0 # in pixels; the kernel spans four sigma each way, so 41 pixels here
