# @package _global_
# One setting for Gymnasium's MuJoCo tasks: choose one with robot.id.
defaults:
  - override /robot: gym
  - override /learner: sac

robot:
  id: HalfCheetah-v5
total_steps: 100_000
rollout: { envs: 2, shard_size: 2, steps: 50 }
policy: { hidden: [128, 128], layer_norm: true, least_std: 1.0 }
learner:
  critic_hidden: [128, 128]
  critic_norm: batch
  lr: 1.5e-3
  schedule: linear
  weight_decay: 0.05
  n_step: 2
  reward_scale: 0.03
  pessimism: 0.5
  policy_pessimism: 1.0
  initial_temperature: 0.01
  target_entropy: -0.25
replay: { tables: { transitions: { samples_per_insert: 384, min_steps: 2_000 } } }
eval: { every: 20_000, episodes: 10 }
checkpoint: { every: 25_000 }
