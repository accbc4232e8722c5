title: F1 against the imbalance ratio
extends: a_table7
show: lines
