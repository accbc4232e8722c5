# The grid and loop of the DART and P-tuning spaces. As in DART's code, the swept rate leaves the layers alone.
model: FacebookAI/roberta-large
task: sst2
config:
  lr: [1e-5, 5e-5, 1e-4, 2e-4]
  backbone_lr: 1e-5
  weight_decay: [0, 0.01, 0.05, 0.1]
  batch_size: [4, 8, 16, 24, 32]
  max_steps: 250
  eval_every: 20
  patience: 10
tasks:
  mnli, snli: {batch_size: [4, 8, 16], accumulation: 2}
  ade, tc, overruling: {lr: 5e-5, weight_decay: 0.01, batch_size: 4}
  trec: {multiclass: one_vs_all}
