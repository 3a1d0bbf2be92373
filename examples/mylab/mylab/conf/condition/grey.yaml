_target_: albumentations.ToGray
p: 1
