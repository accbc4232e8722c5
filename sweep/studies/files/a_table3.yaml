title: SCL and BBSCL with BERT, on balanced and imbalanced rows
extends: a_table2
models: [google-bert/bert-large-uncased]
tasks: [sst2, overruling, tc, "sst2 8,24", "overruling 38,12", "tc 38,12"]
