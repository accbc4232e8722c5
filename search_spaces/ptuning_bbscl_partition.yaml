description: P-tuning with SCL in disjoint balanced groups
extends: ptuning_scl
config:
  contrastive: bbscl_partition
