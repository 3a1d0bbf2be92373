# Paper 1: each subject's latest photo is searched for with and without that subject.
kind: inout
enrolled: 4 # images of each subject; the feature has one rank fewer
min_images: null # a subject needs this many, and always one more than are enrolled
uneven: false # enrol between 1 and `enrolled` images, drawn for each subject
test_share: 0.2
split: subject # or row: the paper's split, which can put a probe's two searches on both sides
subject_share: 1.0 # use this share of the eligible subjects
train_condition: null # fit on probes under this condition, at its default strength
train_group: null # fit on this group's searches
fpir: 0.01 # the target of the calibrated deciders: adapted, cosine and nac
