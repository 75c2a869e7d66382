# @package _global_
# A camera ACT improves by residual SAC on the twin, with a classifier and a scripted operator.
defaults:
  - hil
  - override /robot: so101_lift_table
  - override /expert: so101_lift
  - _self_

stages:
  base:
    choose: { exp: so101_lift_base }
  tries: { command: record, checkpoint: "${init_from}", episodes: 40 }
  classifier:
    command: classifier
    data:
      paths:
        - ${run_dir}/stages/base/stages/demonstrations/dataset
        - ${run_dir}/stages/tries/dataset
init_from: ${run_dir}/stages/base
reward_from: ${run_dir}/stages/classifier
expert: { pace: 0.6, tolerant: true }
operator: {}
rollout: { envs: 10, shard_size: 10 }
eval: { episodes: 100, block_size: 50 }
