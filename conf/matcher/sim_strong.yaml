# Simulated vectors of a strong matcher.
kind: simulated
name: sim_strong # must start with "sim"
quality: 0.85 # above 0, up to 1
