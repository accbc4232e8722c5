description: Virtual tokens before a fixed template
extends: continuous
config:
  prompt: hybrid
