# Stop once a metric no longer improves. To stop fine-tuning, monitor finetune/loss with mode min.
early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: val/accuracy # the rank MLP's, as the mean over its folds
  mode: max
  patience: 3 # epochs
  min_delta: 0.0
