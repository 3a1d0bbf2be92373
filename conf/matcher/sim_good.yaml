# Simulated vectors of a good matcher.
kind: simulated
name: sim_good # must start with "sim"
quality: 0.7 # above 0, up to 1
