title: DART with and without SCL, scaled down
methods: {DART: dart, DART + SCL: dart_scl}
tasks: [sst2, subj]
models: [distilbert/distilroberta-base]
seeds: [13, 21, 42]
test_rows: 800
set: {lr: 1e-4, weight_decay: 0.01, batch_size: 8, max_steps: 60}
