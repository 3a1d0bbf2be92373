# A folder of photos for each subject.
defaults:
  - /common/photos@_here_
  - _self_

_target_: osrank.datasets.Folders
root: ???
name: null # what results call this dataset; null is the name of this file
subject_from: folder # or from file names: auto, first_underscore, last_underscore or whole_name
groups: null # a table of subject and group
