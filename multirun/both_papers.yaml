# Both papers and the adapted decider, on the same probes under each condition.
# Add a dataset of photos and a PyTorch matcher.
common:
  protocol: fewshot
  condition: original,blur,downsample
grids:
  - decider: cosine,nac,rank_mlp,adapted
  - finetune: bn
    finetune.degraded: "[],[blur,downsample]"
    decider: cosine,nac,adapted
