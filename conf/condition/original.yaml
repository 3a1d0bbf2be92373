# Probes as photographed.
kind: original
