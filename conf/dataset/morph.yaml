# MORPH as shipped: its CSV table and its photos, in groups aam, aaf, cm and cf.
kind: morph
root: ???
table: null # the CSV; null finds it under root
date_order: auto # dmy, mdy or ymd, where the dates alone cannot tell
crops: null # a folder of ready crops, as img2pose writes it, used in place of the photos
landmarks: null # a table of five points for each photo, for align=landmarks
