# Cut out YuNet's box, as FaceNet, resnet50 and vgg19 were trained.
kind: box
weights: null  # a YuNet ONNX file; null fetches opencv/face_detection_yunet from the hub
threshold: 0.6  # the lowest detector score that counts as a face
max_side: 640  # larger photos are shrunk to this many pixels for detection
margin: 0.1  # added on every side, as a share of the box
