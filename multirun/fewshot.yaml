# Park et al., Tables IV and V and Figure 2: each start and each choice of layers.
# Add a dataset of photos and a PyTorch matcher.
common:
  protocol: fewshot
  decider: cosine,nac
grids:
  - finetune: none,bn,partial,adapter
  - finetune: full
    finetune.init: imprint,linear_probe,random
