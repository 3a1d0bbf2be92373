# CASIA-WebFace: a folder for each subject, or InsightFace's train.rec and train.idx.
kind: casia
root: ???
crops: null # a folder of ready crops, as img2pose writes it, used in place of the photos
landmarks: null # a table of five points for each photo, for align=landmarks
