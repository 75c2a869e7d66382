# @package _global_
# CartPole with its velocities hidden, so a policy must work them out. Compare policy=mlp.
defaults:
  - override /robot: gym
  - override /policy: gru

robot:
  id: robots.memory_tasks:CartPoleNoVelocity-v0
total_steps: 200_000
rollout: { envs: 16, shard_size: 8, steps: 128 }
learner: { minibatch_size: 512, epochs: 8, lr: 3e-3, gamma: 0.98, gae_lambda: 0.9, sequence_length: 16 }
eval: { every: 25_000, episodes: 32 }
