# The matcher as it was released.
_target_: osrank.training.settings.NoTuning
