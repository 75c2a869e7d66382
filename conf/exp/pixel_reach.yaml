# @package _global_
# The target shows only in a 32 x 32 image, which the policy reads together with the state.
defaults:
  - override /robot: gym
  - override /policy: cnn

robot:
  id: robots.pixel_task:PixelReach-v0
total_steps: 30_000
rollout: { envs: 32, shard_size: 16, steps: 32 }
learner: { minibatch_size: 128, epochs: 3, lr: 2e-3, gamma: 0.8, gae_lambda: 0.7 }
eval: { every: 7_500, episodes: 100, block_size: 50, metric: success_rate }
