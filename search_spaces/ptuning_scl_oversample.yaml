description: P-tuning with SCL on oversampled batches
extends: ptuning_scl
config:
  contrastive: scl_oversample
