# Any photos, listed in a table with the columns path and subject.
defaults:
  - /common/photos@_here_
  - _self_

_target_: osrank.datasets.Manifest
path: ???
name: null # what results call this dataset; null is the name of this file
root: null # where relative paths start; null is the manifest's folder
columns: # your own headings, where they differ; a landmark takes +dataset.columns.x1=NAME
  path: null
  subject: null
  group: null
  date: null
  order: null
  condition: null
  role: null
date_order: auto # dmy, mdy or ymd, where the dates alone cannot tell
