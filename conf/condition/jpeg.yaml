# JPEG compression of the 224-pixel crop.
kind: jpeg
quality: 10  # 1 to 100
