# Paper 2's VGG19, trained on detector boxes, so align=box is its default.
kind: vgg19
name: null # what results call it; null is the matcher's own name
weights: null # the .chkpt file from 1ho0jin1/OSFI-by-FineTuning
training_set: null # what the weights were trained on, if not the usual set
mirror: false # average the outputs for each crop and its mirror image
half: false # half precision, on a GPU
tuned: null # a file of changes saved by fine-tuning these weights
