# Real faces from public downloads alone: LFW, YuNet and SFace.
common:
  dataset: lfw
  matcher: sface
  condition: original,blur,downsample,turbulence
  seed: 0,1,2,3,4
