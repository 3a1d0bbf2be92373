# ArcFace on InsightFace's IR ResNet.
kind: arcface
name: null # what results call it; null is the matcher's own name
weights: null # a CVLface or arcface_torch file; null downloads CVLface's
size: null # 18, 34, 50 or 101; null is the file's own, or 101 from the hub
channel_order: null # RGB or BGR; null follows the file's kind or its model.yaml
training_set: null # what the weights were trained on; the hub has webface4m
mirror: false # average the outputs for each crop and its mirror image
half: false # half precision, on a GPU
tuned: null # a file of changes saved by fine-tuning these weights
