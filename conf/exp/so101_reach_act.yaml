# @package _global_
# Records a few demonstrations of reaching, and clones them with a small ACT policy.
defaults:
  - override /robot: so101_reach
  - override /policy: act
  - override /learner: bc

stages:
  demonstrations:
    command: record
    choose: { expert: so101_reach }
    robot: ${robot}
    episodes: 30
    noise: 0.15
data:
  paths: ["${run_dir}/stages/demonstrations/dataset"]

total_updates: 400
learner: { optimiser: adam, batch_size: 64, lr: 3e-3, validation_steps: 256 }
eval: { every: null, episodes: 100, block_size: 100, metric: success_rate }
