name: dp
epsilon: 3.0
delta: 0.00001
noise: each
max_rows: 20
sample_rate: 0.1
generator_clip: null
downstream_clip: 1.0
