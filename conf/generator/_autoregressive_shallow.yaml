# Replaces these values of autoregressive.yaml where the sites take steps of their own, or under
# privacy=dp. The shallow network bears drift and noise better. See fedgen/config/shallow.py.
rounds: 30
batch_size: 256
learning_rate: 0.005
keep_optimizer: true
strategy:
  name: scaffold
model:
  hidden: 128
  depth: 0
  categories_first: false
