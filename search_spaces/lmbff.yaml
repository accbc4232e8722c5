description: LM-BFF, a fixed prompt followed by one example of each class
model: FacebookAI/roberta-large
task: sst2
config:
  prompt: discrete
  demonstrations: true
  lr: [1e-5, 2e-5, 5e-5]
  batch_size: [2, 4, 8]
  max_steps: 1000
  eval_every: 100
