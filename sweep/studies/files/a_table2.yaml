title: SCL and BBSCL on imbalanced rows
methods:
  DART: dart
  DART + SCL: dart_scl
  DART + oversampled SCL: dart_scl_oversample
  DART + BBSCL (random): dart_bbscl_random
  DART + BBSCL (partition): dart_bbscl_partition
  P-tuning: ptuning
  P-tuning + SCL: ptuning_scl
  P-tuning + oversampled SCL: ptuning_scl_oversample
  P-tuning + BBSCL (random): ptuning_bbscl_random
  P-tuning + BBSCL (partition): ptuning_bbscl_partition
against: [DART, P-tuning]
tasks: ["sst2 8,24", "overruling 38,12", "tc 38,12"]
