# Park et al.: half of the subjects are known, with three images each.
defaults:
  - /common/enrolment@_here_
  - _self_

_target_: osrank.protocols.FewShot
known_share: 0.5 # of all subjects, enrolled if enough of them are eligible
enrolled: 3
min_images: 11 # that a known subject must have
max_probes: null # of each subject; the authors' code keeps 5
