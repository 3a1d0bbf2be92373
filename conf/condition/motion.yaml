# A straight smear of the 224-pixel crop, in a random direction.
kind: motion
length: 15  # in pixels
