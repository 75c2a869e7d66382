# @package _global_
defaults:
  - override /robot: gym

robot:
  id: Pendulum-v1
total_steps: 150_000
rollout: { envs: 16, shard_size: 8, steps: 128 }
policy: { initial_log_std: 0.0 }
learner: { minibatch_size: 256, epochs: 10, lr: 2e-3, gamma: 0.97, gae_lambda: 0.85 }
eval: { every: 25_000, episodes: 100, block_size: 50 }
