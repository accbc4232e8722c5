description: DART with SCL in balanced groups, drawn with replacement
extends: dart_scl
config:
  contrastive: bbscl_random
