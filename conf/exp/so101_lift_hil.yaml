# @package _global_
# A camera ACT improves by residual SAC, on a classifier's reward and a scripted operator's takeovers.
defaults:
  - override /robot: so101_lift_table
  - override /expert: so101_lift
  - override /learner: sac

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

total_steps: 27_000 # 300 episodes
rollout: { envs: 10, shard_size: 10, steps: 90 }
learner:
  lag: 0
  batch_size: 32
  lr: 2e-3
  schedule: linear
  gamma: 0.95
  n_step: 5
  reward_scale: 0.1
  entropy_backup: false
  initial_temperature: 0.001
  critic_warmup_updates: 0
  image_shift: 0
  bc_weight: 1000
  bc_final_weight: 1000
  bc_steps: 128
  policy_every: 1
  residual_limit: 2
  muon: 5
  overlay_network: { hidden: [256, 128], channels: [32], keypoints: 8, image_features: 48, initial_log_std: -4.5 }
replay:
  tables: { transitions: { samples_per_insert: 6, min_steps: 180, capacity_bytes: 3e9 } }
eval: { every: 9_000, episodes: 100, block_size: 50, metric: success_rate }
checkpoint: { every: 9_000 }
