defaults:
  - _self_
  - data: digits
  # Left open so that fedgen/config/adapt.py can choose them to suit the data.
  - partition: null
  - generator: null
  - downstream: null
  - privacy: none
  - runtime: ray
  - experiment: null

seed: 0
output_dir: null
device: cpu
screen: true
# plain or secure. Unset, it is secure where three or more sites bring their own files.
aggregation: null

evaluation:
  generator: true
  every: 0
  samples: null
  judge: none
