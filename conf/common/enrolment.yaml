# What the protocols that draw their own gallery have.
defaults:
  - protocol
  - _self_

enrolled: 4 # images of each subject; the rank feature has one fewer
min_images: null # a subject needs this many, and always those to enrol and one probe
uneven: false # enrol between 1 and `enrolled` images, drawn for each subject
probe_images: 1 # photos of one person that are pooled into each probe
distractors: 0 # more subjects to enrol and never search for; all takes those with too few images
gallery_condition: null # enrol some images under this condition, such as blur or blur_3
gallery_condition_share: 0.25 # of the enrolled images
