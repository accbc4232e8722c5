description: Fine-tuning with SCL on oversampled batches
extends: finetune_scl
config:
  contrastive: scl_oversample
