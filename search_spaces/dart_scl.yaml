description: DART with the supervised contrastive loss (SCL)
extends: dart
config:
  contrastive: scl
