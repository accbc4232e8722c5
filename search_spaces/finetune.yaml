description: Fine-tuning with a linear layer and no prompt
model: FacebookAI/roberta-large
task: sst2
config:
  prompt: none
  lr: 1e-5
  schedule: constant
  weight_decay: 0.01
  batch_size: 16
  epochs: 100
tasks:
  trec: {multiclass: one_vs_all}
