# IJB-C in InsightFace's package: loose_crop/ and meta/, with the 1:N lists.
_target_: osrank.datasets.Ijbc
root: ???
