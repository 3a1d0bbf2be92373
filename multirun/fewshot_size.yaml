# Park et al., Figure 6: DIR against the images enrolled for each subject, with the same subjects.
# Add a dataset of photos and a PyTorch matcher.
common:
  protocol: fewshot
  decider: cosine,nac
  finetune: none,bn
  protocol.enrolled: 1,2,3,4,5
