# FaceNet (InceptionResnetV1), trained on detector boxes, so align=box is its default.
kind: facenet
name: null # what results call it; null is the matcher's own name
weights: null # 20180402-114759-vggface2.pt from timesler/facenet-pytorch
input_size: 160 # as trained; paper 1 feeds every network 112
training_set: null # what the weights were trained on, if not the usual set
mirror: false # average the outputs for each crop and its mirror image
half: false # half precision, on a GPU
tuned: null # a file of changes saved by fine-tuning these weights
