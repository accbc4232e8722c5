title: SCL and BBSCL in fine-tuning, on balanced and imbalanced rows
methods:
  Fine-tuning: finetune
  Fine-tuning + SCL: finetune_scl
  Fine-tuning + oversampled SCL: finetune_scl_oversample
  Fine-tuning + BBSCL (random): finetune_bbscl_random
  Fine-tuning + BBSCL (partition): finetune_bbscl_partition
models: [FacebookAI/roberta-large, google-bert/bert-large-uncased]
tasks: [sst2, cr, subj, "sst2 24,8", "cr 24,8", "subj 24,8"]
