# Warp the dataset's own five landmarks to the ArcFace template.
_target_: osrank.align.Landmarks
