# The Lightning Trainer of the rank MLP and of fine-tuning. Add any other argument with +trainer.NAME.
_target_: lightning.pytorch.Trainer
max_epochs: null # null is mlp.epochs or finetune.epochs
max_steps: -1 # optimiser steps, if they run out before the epochs; -1 is no limit
precision: 32-true # or 64-true, bf16-mixed, or 16-mixed on a GPU
gradient_clip_val: null # the largest norm of a gradient
enable_progress_bar: false
