# @package _global_
# fedgen's default where sites take their own steps: a generator, whose samples the classifier replays under FedAvg.
# An attack would turn the screen off, and the screen is part of the default.
screen: true
evaluation:
  generator: false
