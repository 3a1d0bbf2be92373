# One change at a time to Bhatta et al.'s classifier. Add a dataset and a matcher.
common:
  decider: rank_mlp,max_score_tuned,fusion_tuned,nac_tuned
  condition: original,blur,downsample
  seed: 0,1,2,3,4
grids:
  - mlp.dropout: 0.1,0,0.3,0.5
  - mlp.permute: false
  - mlp.features: log
  - mlp.steps: 1000,4000
  - protocol.split: row
