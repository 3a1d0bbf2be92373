# ND-MFAD, as a manifest with groups cf and cm and a sunglasses probe for each subject.
kind: mfad
path: ???
root: null  # where relative paths start; null is the manifest's folder
columns: {}  # your own headings, as in +dataset.columns.subject=person
date_order: auto  # dmy, mdy or ymd, where the dates alone cannot tell
crops: null  # a folder of ready crops, as img2pose writes it, used in place of the photos
landmarks: null  # a table of five points for each photo, for align=landmarks
