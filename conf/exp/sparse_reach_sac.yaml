# @package _global_
# A goal task with a sparse reward, which SAC solves only in hindsight.
defaults:
  - override /robot: gym
  - override /learner: sac

robot:
  id: robots.goal_task:SparseReach-v0
total_steps: 15_000
rollout: { envs: 4, shard_size: 4, steps: 25 }
learner: { lr: 3e-3, schedule: linear, gamma: 0.9, tau: 0.02, entropy_backup: false }
replay: { hindsight: true }
eval: { every: 3_000, episodes: 100, block_size: 50, metric: success_rate }
checkpoint: { every: 5_000 }
