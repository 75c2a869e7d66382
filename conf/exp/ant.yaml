# @package _global_
defaults:
  - override /robot: ant

total_steps: 4_000_000
rollout: { envs: 64, shard_size: 32, steps: 64 }
policy: { hidden: [128, 128], activation: elu, initial_log_std: -1.2 }
learner: { epochs: 4, minibatch_size: 512, lr: 4e-4, gamma: 0.985, gae_lambda: 0.9, bounds_weight: 0.01 }
eval: { every: 1_000_000, episodes: 10 }
