# Saved vectors: one file, a folder of <condition>.npz, or a folder with a .npy for each image.
defaults:
  - override /matcher@_global_.matcher: saved
  - _self_

_target_: osrank.datasets.Embeddings
path: ???
name: null # what results call this dataset; null is the name of this file
labels: null # a list or table that names the rows, or adds their groups and dates
array: null # the array or column with the vectors, where several could be
add_flipped: false # add the mirror image's vector: embs_f, or each row's second half
subject_from: auto # with no labels: folder, first_underscore, last_underscore or whole_name
date_order: auto # dmy, mdy or ymd, where the dates alone cannot tell
