description: Virtual tokens in place of a template
extends: discrete
config:
  prompt: continuous
  virtual_tokens: [6, 10, 50, 68, 100, 200, 201, 202]
