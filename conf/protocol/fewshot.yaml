# Paper 2: half of the subjects are known, with three images each.
kind: fewshot
known_share: 0.5 # of all subjects, enrolled if enough of them are eligible
enrolled: 3
min_images: 11 # that a known subject must have
uneven: false # enrol between 1 and `enrolled` images, drawn for each subject
max_probes: null # of each subject; the authors' code keeps 5
fpir: 0.01 # the target of every threshold
