# @package _global_
# Trains an expert, records ten of its episodes, and imitates them without the task's reward.
defaults:
  - hopper
  - override /learner: adversarial_ppo
  - _self_

stages:
  expert:
    choose: { exp: hopper }
    total_steps: 3_000_000 # at most: some seeds need more than a million to hop fast
    eval: { every: 50_000, target: 2700 }
  demonstrations:
    command: record
    checkpoint: ${run_dir}/stages/expert
    episodes: 10
data:
  paths: ["${run_dir}/stages/demonstrations/dataset"]
  validation_share: 0

total_steps: 600_000
learner:
  epochs: 6
  minibatch_size: 256
  gamma: 0.99
  entropy_weight: 0.002
  max_kl: 0.05
  bounds_weight: 0.0 # it matches the expert without
eval: { every: 100_000 }
