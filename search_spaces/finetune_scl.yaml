description: Fine-tuning with the supervised contrastive loss (SCL)
extends: finetune
config:
  contrastive: scl
