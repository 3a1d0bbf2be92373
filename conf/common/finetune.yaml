# What every choice of layers to fine-tune has.
init: imprint # the classifier's start: imprint, random or linear_probe
imprint_from: unit # average unit vectors, as the paper says, or raw ones, as its code does
probe_epochs: 1000 # the most that linear_probe may take to reach 95%; the authors' code has 20
loss: cosface # cosface, arcface or softmax (normalised, with no margin)
scale: 32.0 # multiplies the cosines
margin: 0.4 # taken off the true cosine (cosface), or added to its angle in radians (arcface)
epochs: 20
batch_size: 128
micro_batch: null # images in memory at once while statistics are frozen; null suits the device
learning_rate: 0.001 # of Adam at the start, annealed to zero along a cosine
weight_decay: 0.001 # as in the authors' code; the paper names none
statistics: frozen # or batch: the BatchNorm layers that learn use and follow batch statistics
min_crop_area: 0.7 # the least share of a crop that a random cut keeps
degraded: [] # conditions to train on beside the clean crop, such as [blur,downsample]
