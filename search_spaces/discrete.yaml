description: A fixed template and label words
model: hfl/cino-large-v2
task: wcm
config:
  prompt: discrete
  lr: 1e-5
  schedule: constant
  batch_size: 32
  epochs: 50
