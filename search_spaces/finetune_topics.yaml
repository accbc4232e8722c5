description: Fine-tuning with the settings of the topic experiments
extends: discrete
config:
  prompt: none
