# A folder of photos for each subject.
kind: folders
root: ???
name: folders # what results call this dataset
subject_from: folder # or from file names: auto, first_underscore, last_underscore or whole_name
crops: null # a folder of ready crops, as img2pose writes it, used in place of the photos
landmarks: null # a table of five points for each photo, for align=landmarks
