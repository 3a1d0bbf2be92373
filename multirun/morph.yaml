# Bhatta et al., Tables 1 and 3: 4 groups x 4 conditions x 4 matchers.
# Add dataset.root=DIR weights.facenet=FILE weights.transface=FILE.
common:
  dataset: morph
  matcher: facenet,arcface,adaface,transface
  align: yunet # the paper gives every matcher aligned faces, FaceNet too
  group: aam,aaf,cm,cf
  condition: original,blur,downsample,turbulence
