description: DART with SCL on oversampled batches
extends: dart_scl
config:
  contrastive: scl_oversample
