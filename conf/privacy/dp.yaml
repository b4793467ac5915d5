name: dp
epsilon: 3.0
delta: 0.00001
sample_rate: 0.1
# Each model's own value is in _recipes.yaml.
generator_clip: 1.0
downstream_clip: 1.0
