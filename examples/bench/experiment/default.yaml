# @package _global_
# fedgen's default: a generator, whose samples the classifier replays under FedAvg.
evaluation:
  generator: false
