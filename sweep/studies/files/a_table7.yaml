title: DART at four imbalance ratios
methods:
  DART: dart
  DART + SCL: dart_scl
  DART + BBSCL (random): dart_bbscl_random
tasks: ["overruling 45,5", "overruling 38,12", "overruling 32,18", "overruling 25,25"]
