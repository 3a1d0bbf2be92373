# Labeled Faces in the Wild.
kind: lfw
root: null # your copy; null downloads it into the cache folder
url: https://ndownloader.figshare.com/files/5976018
sha256: 055f7d9c632d7370e6fb4afc7468d40f970c34a80d4c6f50ffec63f5a8d536c0 # of that archive
crops: null # a folder of ready crops, as img2pose writes it, used in place of the photos
landmarks: null # a table of five points for each photo, for align=landmarks
