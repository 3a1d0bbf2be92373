# MORPH as shipped: its CSV table and its photos, in groups aam, aaf, cm and cf.
defaults:
  - /common/photos@_here_
  - _self_

_target_: osrank.datasets.Morph
root: ???
table: null # the CSV; null finds it under root
date_order: auto # dmy, mdy or ymd, where the dates alone cannot tell
