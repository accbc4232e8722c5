description: DART with SCL in disjoint balanced groups
extends: dart_scl
config:
  contrastive: bbscl_partition
