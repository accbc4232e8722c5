# docs/results.md says on which tasks these values were chosen.
description: Several methods within a time budget; the default
model: FacebookAI/roberta-base
multilingual_model: FacebookAI/xlm-roberta-base
budget: auto
config:
  prompt: [discrete, dart]
  contrastive: [none, scl]
  class_means: [1.5, 0]
  backbone_lr: [2e-5, 1e-5, 5e-5]
  lr: 2e-4
  batch_size: 8
  epochs: 8
  stop_after: 400
  eval_every: 100  # a fold's few dev rows would pick a checkpoint by luck
  metric: macro_f1
tasks:
  imbalanced:
    contrastive: [none, bbscl_partition]
