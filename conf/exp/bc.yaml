# @package _global_
# Clones the datasets in data.paths. With robot=NAME it is also scored in closed loop.
defaults:
  - override /learner: bc

total_updates: 5000
policy: { hidden: [256, 256], activation: relu }
eval: { every: 1000 }
checkpoint: { every: 1000 }
