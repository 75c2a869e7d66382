# @package _global_
defaults:
  - override /robot: so101_reach

total_steps: 600_000
rollout: { envs: 64, shard_size: 32, steps: 60 }
policy: { activation: relu }
learner: { minibatch_size: 480, epochs: 5, lr: 2e-3, gamma: 0.9, gae_lambda: 0.8, max_kl: 0.05 }
eval: { every: 100_000, episodes: 100, block_size: 50, metric: success_rate, video: true }
