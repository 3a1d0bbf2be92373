# A quick look, on a small simulated study.
common:
  dataset.scale: 0.5
  group: cf
  condition: original,blur,downsample
  matcher: sim_fair,sim_strong
