# Atmospheric blur and warp of the 224-pixel crop, from Kolmogorov optics.
_target_: osrank.conditions.Turbulence
d_over_r0: 1.5 # aperture over Fried parameter
sampling: 3.5 # pixels per wavelength / aperture; more is a smaller, more distant face
