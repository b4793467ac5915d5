# Replaces these values of cnn.yaml where the split may be skewed. See fedgen/config/exact_steps.py.
rounds: 80
rows_per_round: 6000
batch_size: 64
strategy:
  name: soap
  # Pre-training keeps its lower rate. At this one, many units would die on photographs.
  learning_rate: 0.012
synthetic: pretrain
noise: 0.03
