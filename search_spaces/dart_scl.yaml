description: DART with the supervised contrastive loss
extends: dart
config:
  contrastive: scl
