# Simulated vectors of a weak matcher.
kind: simulated
name: sim_weak # must start with "sim"
quality: 0.25 # above 0, up to 1
