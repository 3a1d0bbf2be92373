# JPEG compression of the 224-pixel crop.
_target_: osrank.conditions.Jpeg
quality: 10 # 1 to 100
