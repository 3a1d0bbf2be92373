# A random poor camera: blur, shake, low resolution, noise and JPEG, each only some of the time.
_target_: osrank.conditions.Camera
smallest: 14 # pixels across that the 224-pixel crop may shrink to
sigma: 6.5 # of the strongest Gaussian blur
