rounds: 3
learning_rate: 0.05
skew_remedy: class_experts
model:
  deviation: 0.2
