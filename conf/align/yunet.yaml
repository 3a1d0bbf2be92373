# Find five landmarks with YuNet, and warp them to the ArcFace template.
_target_: osrank.align.Yunet
weights: null # a YuNet ONNX file; null fetches opencv/face_detection_yunet from the hub
threshold: 0.6 # the lowest detector score that counts as a face
max_side: 640 # larger photos are shrunk to this many pixels for detection
