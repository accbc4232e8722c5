description: PET, an ensemble over three templates, distilled if there are unlabelled texts
model: FacebookAI/roberta-large
task: sst2
config:
  prompt: discrete
  ensemble: '{mask}! {text} || "{text}" In one word: {mask}.'
  unlabelled: 1000
  lr: 1e-5
  batch_size: 16
  max_steps: 250
  eval_every: 50
tasks:
  pairs:
    ensemble: '"{text:bare}"? {mask}, "{text2}" || {text} Does that mean: {text2:bare}? {mask}.'
  overruling:
    ensemble: '"{text}" Does this overrule a case? {mask}. || Is a precedent overturned here? {mask}. {text}'
  tc:
    ensemble: '"{text}" Is this a complaint? {mask}. || Is this customer unhappy? {mask}. {text}'
  ade:
    ensemble: '"{text}" Was there a side effect? {mask}. || Did a drug do harm here? {mask}. {text}'
