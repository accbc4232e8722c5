description: Fine-tuning with SCL in balanced groups, drawn with replacement
extends: finetune_scl
config:
  contrastive: bbscl_random
