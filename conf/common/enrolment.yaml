# What the protocols that draw their own gallery have.
defaults:
  - protocol
  - _self_

enrolled: 4 # images of each subject; the rank feature has one fewer
min_images: null # a subject needs this many, and always one more than are enrolled
uneven: false # enrol between 1 and `enrolled` images, drawn for each subject
distractors: 0 # more subjects to enrol and never search for; all takes those with too few images
gallery_condition: null # enrol some images under this condition, such as blur or blur_3
gallery_condition_share: 0.25 # of the enrolled images
