# @package _global_
defaults:
  - override /robot: gym

robot:
  id: CartPole-v1
total_steps: 150_000
rollout: { envs: 16, shard_size: 8, steps: 128 }
learner: { minibatch_size: 256, epochs: 8, gamma: 0.98, gae_lambda: 0.9 }
eval: { every: 25_000, episodes: 16 }
