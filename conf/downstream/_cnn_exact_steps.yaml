# Replaces these values of cnn.yaml where the split may be skewed. See fedgen/config/exact_steps.py.
rounds: 80
rows_per_round: 6000
batch_size: 64
learning_rate: 0.004
strategy:
  name: soap
synthetic: pretrain
