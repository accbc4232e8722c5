description: P-tuning with the supervised contrastive loss (SCL)
extends: ptuning
config:
  contrastive: scl
