# Any photos, listed in a table with the columns path and subject.
kind: manifest
path: ???
name: manifest # what results call this dataset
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
crops: null # a folder of ready crops, as img2pose writes it, used in place of the photos
landmarks: null # a table of five points for each photo, for align=landmarks
