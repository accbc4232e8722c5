title: Fine-tuning and three prompts on Chinese and Uyghur, scaled down
extends: b_figure9
tasks: [sib200]
models: [FacebookAI/xlm-roberta-base]
set: {lr: 3e-5, batch_size: 8, max_steps: 60, eval_every: 20}
