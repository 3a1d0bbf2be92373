# Probes as photographed.
_target_: osrank.conditions.Original
