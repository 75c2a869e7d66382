# @package _global_
# Records a few shaky demonstrations of the scripted expert, and clones them.
defaults:
  - override /robot: so101_lift
  - override /learner: bc

stages:
  demonstrations:
    command: record
    choose: { expert: so101_lift }
    robot: ${robot}
    episodes: 20
    noise: 0.15
data:
  paths: ["${run_dir}/stages/demonstrations/dataset"]

total_updates: 3000
policy: { hidden: [128, 128] }
eval: { every: 1000, episodes: 200, block_size: 100, metric: success_rate }
