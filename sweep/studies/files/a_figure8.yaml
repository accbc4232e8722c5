title: Hard against soft prompts on Overruling
show: bars
methods:
  PET: pet
  DART: dart
  DART + SCL: dart_scl
  DART + oversampled SCL: dart_scl_oversample
  DART + BBSCL (random): dart_bbscl_random
  DART + BBSCL (partition): dart_bbscl_partition
tasks: [overruling, "overruling 38,12"]
