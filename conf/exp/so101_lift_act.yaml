# @package _global_
# Clones the same shaky demonstrations with a small ACT policy.
defaults:
  - so101_lift_bc
  - override /policy: act
  - _self_

total_updates: 1000
learner: { batch_size: 64, lr: 2e-3, validation_steps: 256 }
eval: { every: null }
