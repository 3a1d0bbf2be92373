# Bhatta et al.: each subject's latest photo is searched for with and without that subject.
defaults:
  - /common/enrolment@_here_
  - _self_

_target_: osrank.protocols.InOut
test_share: 0.2
split: subject # or row: the paper's split, which can put a probe's two searches on both sides
subject_share: 1.0 # use this share of the eligible subjects
train_condition: null # fit on probes under this condition, at its default strength
train_group: null # fit on this group's searches
