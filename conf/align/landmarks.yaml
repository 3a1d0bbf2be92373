# Warp the dataset's own five landmarks to the ArcFace template.
kind: landmarks
