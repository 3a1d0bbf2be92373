# The images are ready crops.
_target_: osrank.align.NoAlign
