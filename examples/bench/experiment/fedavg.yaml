# @package _global_
defaults:
  - override /generator: none

strategy:
  name: fedavg
