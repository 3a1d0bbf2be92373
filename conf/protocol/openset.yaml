# Enrolled subjects, their other photos, and strangers. Thresholds come from the gallery alone.
defaults:
  - /common/enrolment@_here_
  - _self_

_target_: osrank.protocols.OpenSet
roles: null # a table of key and role (gallery, mated or stranger), in place of a seeded draw
known_share: 0.5 # of all subjects, enrolled if enough of them are eligible
