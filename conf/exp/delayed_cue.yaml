# @package _global_
# A cue that is asked for 20 steps after it was shown. policy=mlp can only guess.
defaults:
  - override /robot: gym
  - override /policy: gru

robot:
  id: robots.memory_tasks:DelayedCue-v0
total_steps: 80_000
rollout: { envs: 32, shard_size: 16, steps: 64 }
learner: { minibatch_size: 1024, epochs: 4, lr: 3e-3, sequence_length: 64 }
eval: { every: 10_000, episodes: 200, block_size: 100, metric: success_rate, video: false }
