title: SCL and BBSCL in fine-tuning, on 256 imbalanced rows
extends: a_table4
tasks: ["sst2 192,64", "subj 192,64"]  # cr has too few negative rows for train and dev
