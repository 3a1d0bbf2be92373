# Real photos, chosen by the dataset's condition column and never enrolled.
_target_: osrank.conditions.Captured
name: ??? # the value in that column
