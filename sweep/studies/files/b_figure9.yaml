title: Dev curves of fine-tuning and the three prompts
show: curves
methods:
  Fine-tuning: finetune_topics
  Discrete: discrete
  Continuous: {space: continuous, set: {virtual_tokens: 6}}
  Hybrid: {space: hybrid, set: {virtual_tokens: 6}}
tasks: [wcm]
