# Train for all the epochs, and write no checkpoints.
