# MobileFaceNet, small enough to fine-tune on a CPU.
kind: mobilefacenet
name: null # what results call it; null is the matcher's own name
weights: null # model/best/068.ckpt from Xiaoccer/MobileFaceNet_Pytorch
training_set: null # what the weights were trained on, if not the usual set
mirror: false # average the outputs for each crop and its mirror image
half: false # half precision, on a GPU
tuned: null # a file of changes saved by fine-tuning these weights
