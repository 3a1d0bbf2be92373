# Bicubic reduction of the 224-pixel crop, and enlargement back.
_target_: osrank.conditions.Downsample
size: 28 # the side that it passes through
antialias: true # false samples the crop as OpenCV does, which lets fine detail alias
