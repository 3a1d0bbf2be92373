# AdaFace on its IR ResNet.
kind: adaface
name: null # what results call it; null is the matcher's own name
weights: null # a CVLface file or an AdaFace .ckpt; null downloads CVLface's
size: null # 18, 34, 50 or 101; null is the file's own, or 101 from the hub
channel_order: null # RGB or BGR; null follows the file's kind or its model.yaml
training_set: null # what the weights were trained on; picks the hub release
mirror: false # average the outputs for each crop and its mirror image
half: false # half precision, on a GPU
tuned: null # a file of changes saved by fine-tuning these weights
