"""Few-shot fine-tuning of a matcher on a gallery (paper 2)."""
