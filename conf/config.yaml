# Every setting is an override: osrank run condition=blur condition.sigma=3 mlp.dropout=0
defaults:
  - _self_
  - matcher: adaface # a dataset without photos chooses another
  - align: auto # the matcher's own crop
  - condition: original
  - protocol: inout
  - finetune: none
  - dataset: simulated
  - decider: [] # one or several; none means every decider that the data allows
  - trainer: default
  - callbacks: none
  - optional experiment: null # your own overlay, found through --config-dir
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

group: all # keeps the probes and the gallery within one demographic group
seed: 0
device: auto # cpu, cuda, or a GPU if there is one
out: null # the results folder; null is a new one under outputs/
as_gallery: false # true gives every calibrated decider a gallery's checks of photo quality
objective: null # with hydra/sweeper=optuna, the decider whose val_accuracy is maximised

# A file for each matcher, where a sweep covers several. matcher.weights comes first.
weights:
  facenet: null
  arcface: null
  adaface: null
  transface: null
  caface: null
  resnet50: null
  vgg19: null
  mobilefacenet: null
  sface: null
  onnx: null

# Where each dataset lies, for a sweep that covers several: multirun=evidence.
paths:
  lfw: null # null downloads it
  lfw_gender: ??? # a table of subject and group
  cfp: ???

false_match_rate: 0.0001 # over single pairs; sets max_score, fusion and caface as in Bhatta et al.

mlp:
  hidden: 16 # units in each of the two hidden layers
  dropout: 0.1 # the paper gives no rate
  features: raw # or log: the ranks' logarithms
  permute: true # shuffle each row's ranks in training
  learning_rate: 0.001
  batch_size: 32
  epochs: 20
  steps: null # train on past `epochs` until it has taken this many steps
  folds: 10
  subsamples: 16 # averaged for a subject with more images than the largest classifier takes

nac:
  k: 16 # neighbours in the softmax; 1 is the plain cosine

adapted:
  conditions: [blur, downsample] # degraded copies to enrol

tracking:
  # A SQLite file, or the http(s) address of an MLflow server.
  uri: ${oc.env:OSRANK_TRACKING_URI,"sqlite:///outputs/mlflow.db"}
  experiment: osrank
  tags: {} # your own, for every run: +tracking.tags.owner=ada

hydra:
  output_subdir: null # each cell saves its own resolved config
  # Either folder, if it is set, means the same as `out`.
  run:
    dir: ""
  sweep:
    dir: ""
    subdir: ""
