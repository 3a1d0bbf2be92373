# Real photos, chosen by the dataset's condition column and never enrolled.
kind: captured
name: sunglasses  # the value in that column
