title: Dev curves of long hybrid prompts
extends: b_figure7
vary: {virtual_tokens: [100, 200, 201, 202]}
