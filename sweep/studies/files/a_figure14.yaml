title: F1 against the batch size, on imbalanced rows
show: lines
methods:
  DART: dart
  DART + SCL: dart_scl
  DART + oversampled SCL: dart_scl_oversample
  DART + BBSCL (random): dart_bbscl_random
  DART + BBSCL (partition): dart_bbscl_partition
tasks: ["tc 38,12"]
vary: {batch_size: [4, 8, 16]}
