description: A chat model at an endpoint that you name, zero-shot and few-shot
asks_endpoint: true
task: sst2
test_rows: 200
config:
  max_steps: 0
  demonstrations: [false, true]
