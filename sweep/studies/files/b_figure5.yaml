title: Dev curves of short continuous prompts
extends: b_table3
show: curves
vary: {virtual_tokens: [6, 10, 50, 68]}
