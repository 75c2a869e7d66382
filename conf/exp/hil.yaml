# @package _global_
# SAC trains a residual over the policy of init_from, with a person in the loop. Give robot,
# data.paths, reward_from and link.port, and attach the arm. See docs/improving.md.
defaults:
  - override /learner: sac

init_from: ???
data: { as_requested: true }
total_steps: 32_400 # 18 minutes at 30 Hz, without the resets
rollout: { envs: 1, shard_size: 1, steps: 90 } # the least that a round waits for
learner:
  lag: 0
  batch_size: 16
  lr: 2e-3
  schedule: linear
  muon: 5
  gamma: 0.95
  n_step: 5
  reward_scale: 0.1
  entropy_backup: false
  initial_temperature: 0.001
  critic_warmup_updates: 0
  policy_every: 1
  image_shift: 1
  policy_weight_decay: 0.3
  bc_steps: 160
  bc_weight: 1000 # from so few steps the critics' slopes mislead, and less than this did worse
  bc_final_weight: 1000
  residual_limit: 2 # enough to turn any step round
  overlay_network:
    { hidden: [256, 128], channels: [48], keypoints: 16, image_features: 80, initial_log_std: -4.5 }
replay:
  updates_per_round: 200
  tables: { transitions: { samples_per_insert: 3.5, min_steps: 180, capacity_bytes: 3e9 } }
eval: { every: null, metric: success_rate }
checkpoint: { every: 3_000 }
