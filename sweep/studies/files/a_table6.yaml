title: SCL and BBSCL on 400 imbalanced rows
extends: a_table2
models: [FacebookAI/roberta-large, google-bert/bert-large-uncased]
tasks: ["overruling 300,100", "tc 300,100"]
