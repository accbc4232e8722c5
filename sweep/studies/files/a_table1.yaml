title: Hard and soft prompts, with and without SCL, on balanced rows
methods:
  DART: dart
  DART + SCL: dart_scl
  PET: pet
  LM-BFF: lmbff
  P-tuning: ptuning
  P-tuning + SCL: ptuning_scl
against: [DART, P-tuning]
tasks: [sst2, mr, cr, subj, trec, mnli, snli, qnli, mrpc, qqp, overruling, tc, ade]
