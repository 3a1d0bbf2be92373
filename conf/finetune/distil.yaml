# Teach a copy of the matcher to give a damaged face the clean face's vector.
_target_: osrank.training.settings.Distil
photos: null # other people's unlabelled photos to learn from; null is the enrolled ones
degraded: [camera] # the conditions to learn; each image gets one of them
hold_out: 0.25 # of the subjects, who calibrate in place of those that it learns from
mixed: 0.6 # the share of the images that are new faces, made of two
max_weights: 250000 # only the first layers learn, as many as have this many weights
epochs: 25
epoch_images: 1600 # drawn in each epoch, however many photos there are
batch_size: 16
learning_rate: 0.012 # SOAP's highest, as a share of each tensor's root mean square
bfloat16: true # where the device has it
