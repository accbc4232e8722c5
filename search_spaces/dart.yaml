description: DART's soft template and labels, with the fluency loss
model: FacebookAI/roberta-large
task: sst2
config:
  prompt: dart
  fluency_weight: 1
  lr: [1e-5, 5e-5, 1e-4, 2e-4]
  backbone_lr: 1e-5
  weight_decay: [0, 0.01, 0.05, 0.1]
  batch_size: [4, 8, 16, 24, 32]
  max_steps: 250
  eval_every: 20
  patience: 10
