# Labeled Faces in the Wild.
defaults:
  - /common/photos@_here_
  - _self_

_target_: osrank.datasets.Lfw
root: null # your copy; null downloads it into the cache folder
groups: null # a table of subject and group
url: https://ndownloader.figshare.com/files/5976018
sha256: 055f7d9c632d7370e6fb4afc7468d40f970c34a80d4c6f50ffec63f5a8d536c0 # of that archive
