description: DART's soft template and labels, with the fluency loss
extends: _paper_a
config:
  prompt: dart
  fluency_weight: 1
