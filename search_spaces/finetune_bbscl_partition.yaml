description: Fine-tuning with SCL in disjoint balanced groups
extends: finetune_scl
config:
  contrastive: bbscl_partition
