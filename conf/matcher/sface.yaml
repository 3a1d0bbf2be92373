# SFace, OpenCV's small Apache-licensed ONNX model.
kind: sface
name: null # what results call it; null is the matcher's own name
weights: null # face_recognition_sface_2021dec.onnx; null downloads it
mirror: false # average the outputs for each crop and its mirror image
