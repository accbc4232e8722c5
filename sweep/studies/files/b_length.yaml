title: The score against the number of virtual tokens
extends: b_table3
show: lines
methods: {Continuous: continuous, Hybrid: hybrid}
