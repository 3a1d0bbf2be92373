# Every decider with SFace and the MS1M MobileFaceNet, on LFW by gender and on CFP's real profiles.
# Add paths.lfw_gender=CSV paths.cfp=DIR weights.onnx=FILE, and paths.lfw=DIR for your own copy.
common:
  matcher: sface,onnx
  seed: 0,1,2
grids:
  # Open-set search among distractors. `adapted` enrols blur at sigma 5, and not at 3.5 or 6.5.
  - dataset: lfw
    dataset.root: ${paths.lfw}
    dataset.groups: ${paths.lfw_gender}
    protocol: openset
    protocol.distractors: 1000
    condition: original,blur,downsample
    decider: &calibrated rank_mlp,max_score,cosine,nac,local_score,s_norm,evm,adapted
  - dataset: lfw
    dataset.root: ${paths.lfw}
    dataset.groups: ${paths.lfw_gender}
    protocol: openset
    protocol.distractors: 1000
    condition: blur
    condition.sigma: 3.5,6.5
    decider: *calibrated
  # Bhatta et al.'s protocol, which adds the deciders that learn from labelled searches.
  - dataset: lfw
    dataset.root: ${paths.lfw}
    dataset.groups: ${paths.lfw_gender}
    protocol.distractors: 0,1000
    condition: original,blur,downsample
    decider: &all rank_mlp,rank_mlp_tuned,mean,median,max_score,fusion,max_score_tuned,fusion_tuned,nac_tuned,local_score,s_norm,evm,adapted
  # Real frontal photos and real profiles, under both protocols.
  - dataset: cfp
    dataset.root: ${paths.cfp}
    protocol: openset
    condition: original,profile
    decider: *calibrated
  - dataset: cfp
    dataset.root: ${paths.cfp}
    condition: original,profile
    decider: *all
