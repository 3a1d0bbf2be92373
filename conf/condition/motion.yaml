# A straight smear of the 224-pixel crop, in a random direction.
_target_: osrank.conditions.Motion
length: 15 # in pixels
