# Bhatta et al., Table 2: 2 groups x 5 conditions x 4 matchers.
# Add dataset.path=CSV weights.facenet=FILE weights.transface=FILE.
common:
  dataset: mfad
  matcher: facenet,arcface,adaface,transface
  align: yunet # the paper gives every matcher aligned faces, FaceNet too
  group: cf,cm
  condition: original,blur,downsample,sunglasses,turbulence
