# @package _global_
# Reaching from scratch at one arm's pace, helped by ten demonstrations.
defaults:
  - override /robot: so101_reach
  - override /learner: sac

stages:
  demonstrations:
    command: record
    choose: { expert: so101_reach }
    robot: ${robot}
    episodes: 10
    noise: 0.1
data:
  paths: ["${run_dir}/stages/demonstrations/dataset"]
  validation_share: 0

total_steps: 18_000 # 10 minutes at 30 Hz
rollout: { envs: 6, shard_size: 3, steps: 10 }
learner:
  _target_: learner.reach_sac.ReachSAC # also rewards where each goal pulls the arm
  batch_size: 64
  lr: 3e-3
  schedule: linear
  weight_decay: 0.1
  gamma: 0.7
  tau: 0.02
  target_entropy: -0.6
  entropy_backup: false
replay:
  hindsight: true # else the networks learn a few hundred goals by heart
  hindsight_share: 0.4 # the goals that the arm fails at occur only as real ones
  tables: { transitions: { samples_per_insert: 128, min_steps: 300 } }
eval: { every: 3_000, episodes: 200, block_size: 100, metric: success_rate }
checkpoint: { every: 3_000 }
