# Park et al., Figure 5: AUC against NAC's k. Each choice of layers is tuned once for all k.
# Add a dataset of photos and a PyTorch matcher.
common:
  protocol: fewshot
  decider: nac
  finetune: none,bn,partial,adapter,full
  nac.k: 1,2,4,8,16,32,128,256,512,1024,8192 # 1 is the cosine; k stops at the gallery's size
