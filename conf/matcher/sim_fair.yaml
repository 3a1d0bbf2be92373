# Simulated vectors of a matcher like MobileFaceNet on LFW.
kind: simulated
name: sim_fair # must start with "sim"
quality: 0.5 # above 0, up to 1
