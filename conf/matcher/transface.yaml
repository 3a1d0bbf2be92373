# TransFace, a vision transformer.
kind: transface
name: null # what results call it; null is the matcher's own name
weights: null # a .pt file from DanJun6737/TransFace
size: null # S, B or L; null is the file's own
training_set: null # what the weights were trained on
mirror: false # average the outputs for each crop and its mirror image
half: false # half precision, on a GPU
tuned: null # a file of changes saved by fine-tuning these weights
