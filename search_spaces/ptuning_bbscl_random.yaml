description: P-tuning with SCL in balanced groups, drawn with replacement
extends: ptuning_scl
config:
  contrastive: bbscl_random
