# What a set of photos has, where another tool has aligned or marked them already.
crops: null # a folder of ready crops, as img2pose writes it, used in place of the photos
landmarks: null # a table of five points for each photo, for align=landmarks
