title: The continuous prompt at eight lengths
extends: b_table2
methods: {Continuous: continuous}
vary: {virtual_tokens: [6, 10, 50, 68, 100, 200, 201, 202]}
