# What the simulated datasets share.
_target_: osrank.datasets.Simulated
scale: 1.0 # multiplies the numbers of subjects
images: 5 # for each subject
sunglasses: false # one more photo of each subject, as a probe
dimension: 128
seed: 0 # of the simulated people; the seed of the run leaves them as they are
