description: Fine-tuning with the supervised contrastive loss (SCL)
extends: finetune
config:
  contrastive: scl
  class_weight: 0.5
