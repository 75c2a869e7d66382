# @package _global_
defaults:
  - override /robot: hopper

total_steps: 1_000_000
rollout: { envs: 32, shard_size: 16, steps: 128 }
policy: { hidden: [64, 64], initial_log_std: -0.7 }
learner: { epochs: 8, minibatch_size: 512, lr: 1e-3, gamma: 0.995, gae_lambda: 0.95 }
eval: { every: 250_000, episodes: 10 }
