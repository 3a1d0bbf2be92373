"""What `enrol`, `identify` and `gallery` share: their arguments and their output."""
