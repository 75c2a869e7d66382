# @package _global_
# Trains an expert, records ten of its episodes, and imitates them without the task's reward.
defaults:
  - hopper
  - override /learner: adversarial_ppo
  - _self_

stages:
  expert:
    choose: { exp: hopper }
    total_steps: 2_000_000
    eval: { every: 100_000, target: 3000 }
  demonstrations:
    command: record
    checkpoint: ${run_dir}/stages/expert/best
    episodes: 10
data:
  paths: ["${run_dir}/stages/demonstrations/dataset"]
  validation_share: 0

learner: { gamma: 0.99 }
