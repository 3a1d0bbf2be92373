# Keep each rank MLP's best epoch for RankMLP.load_from_checkpoint. Results still use the last epoch.
model_checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  dirpath: null # must be set
  filename: rank_mlp # later fits add -v1, -v2 and so on
  monitor: val/accuracy
  mode: max
