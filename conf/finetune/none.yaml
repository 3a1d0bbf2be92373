# The matcher as it was released.
kind: none
