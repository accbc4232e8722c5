title: Dev curves of long continuous prompts
extends: b_figure5
vary: {virtual_tokens: [100, 200, 201, 202]}
