# A black-box matcher's output: a table of candidate lists, FRTE's or bob.bio's files, or a matrix.
defaults:
  - override /matcher@_global_.matcher: saved
  - _self_

_target_: osrank.datasets.Scores
path: ???
name: null # what results call this dataset; null is the name of this file
distances: null # true if lower scores are more alike; null goes by the heading, ranks or mates
images: null # of each subject, where lists are cut; null is the median of the mates'
subjects: null # a table of the subject of each probe and candidate, where the scores lack them
probes: null # or one such table for the probes,
candidates: null # and one of all that is enrolled
subject_from: auto # for a matrix without them: folder, first_underscore, last_underscore or whole_name
columns: # your own headings, where they differ
  probe: null
  probe_subject: null
  candidate: null
  candidate_subject: null
  score: null
  rank: null
  group: null
  condition: null
