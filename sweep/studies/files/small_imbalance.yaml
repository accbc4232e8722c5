title: Five treatments of imbalance, scaled down
extends: small_scl
show: bars
methods:
  DART: dart
  DART + SCL: dart_scl
  DART + oversampled SCL: dart_scl_oversample
  DART + BBSCL (random): dart_bbscl_random
  DART + BBSCL (partition): dart_bbscl_partition
tasks: ["overruling 38,12"]
