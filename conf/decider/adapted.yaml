title: Adapted
description: Prototypes enrolled and centred under each condition
scorer:
  _target_: osrank.deciders.Adapted
  conditions: ${adapted.conditions}
threshold:
  _target_: osrank.deciders.TargetFpir
