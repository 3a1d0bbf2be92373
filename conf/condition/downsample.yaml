# Bicubic reduction of the 224-pixel crop, and enlargement back.
kind: downsample
size: 28  # the side that it passes through
antialias: true  # false samples the crop as OpenCV does, which lets fine detail alias
