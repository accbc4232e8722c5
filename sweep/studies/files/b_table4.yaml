title: The hybrid prompt at eight lengths
extends: b_table3
methods: {Hybrid: hybrid}
