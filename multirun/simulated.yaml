# Both of Bhatta et al.'s grids at its sizes, 104 cells, on simulated vectors.
common:
  matcher: sim_weak,sim_fair,sim_good,sim_strong
grids:
  - dataset: simulated
    group: aam,aaf,cm,cf
    condition: original,blur,downsample,turbulence
  - dataset: simulated_mfad
    group: cf,cm
    condition: original,blur,downsample,sunglasses,turbulence
