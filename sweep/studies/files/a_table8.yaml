title: Chat models against soft prompts, on 200 test rows
methods:
  DART: dart
  DART + SCL: dart_scl
  DART + oversampled SCL: dart_scl_oversample
  DART + BBSCL (random): dart_bbscl_random
  DART + BBSCL (partition): dart_bbscl_partition
  Chat, zero-shot: {space: llm, set: {demonstrations: false}}
  Chat, few-shot: {space: llm, set: {demonstrations: true}}
tasks: [sst2, cr, subj, "sst2 8,24", "cr 8,24", "subj 8,24"]
seeds: [13, 21, 42]
test_rows: 200
