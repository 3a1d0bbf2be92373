# ND-MFAD, as a manifest with groups cf and cm and a sunglasses probe for each subject.
defaults:
  - manifest
