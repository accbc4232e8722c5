description: Several methods within a time budget; the default
model: FacebookAI/roberta-base
multilingual_model: FacebookAI/xlm-roberta-base
budget: auto
config:
  prompt: [discrete, dart]
  lr: 2e-5
  batch_size: 8
  epochs: 8
  stop_after: 400
  eval_every: 400
  metric: macro_f1
tasks:
  imbalanced:
    contrastive: [none, bbscl_partition]
