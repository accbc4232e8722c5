title: Dev curves of short hybrid prompts
extends: b_table4
show: curves
vary: {virtual_tokens: [6, 10, 50, 68]}
