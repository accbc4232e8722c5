description: A fixed template and label words
model: FacebookAI/roberta-large
task: sst2
config:
  prompt: discrete
  lr: 1e-5
  schedule: constant
  batch_size: 32
  epochs: 50
