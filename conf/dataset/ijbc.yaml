# IJB-C in InsightFace's package: loose_crop/ and meta/, with the 1:N lists.
kind: ijbc
root: ???
