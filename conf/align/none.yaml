# The images are ready crops.
kind: none
