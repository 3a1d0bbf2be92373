# Enrolled subjects, their other photos, and strangers. Thresholds come from the gallery alone.
kind: openset
roles: null # a table of key and role (gallery, mated or stranger), in place of a seeded draw
known_share: 0.5 # of all subjects, enrolled if enough of them are eligible
enrolled: 4
min_images: null # a subject needs this many, and always one more than are enrolled
uneven: false # enrol between 1 and `enrolled` images, drawn for each subject
fpir: 0.01 # the target of every threshold
