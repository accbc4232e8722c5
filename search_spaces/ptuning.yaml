description: P-tuning's soft template, from a BiLSTM
extends: _paper_a
config:
  prompt: ptuning
