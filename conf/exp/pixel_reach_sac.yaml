# @package _global_
# pixel_reach's task from far fewer steps.
defaults:
  - override /robot: gym
  - override /learner: sac

robot:
  id: robots.pixel_task:PixelReach-v0
total_steps: 3_000
rollout: { envs: 2, shard_size: 2, steps: 16 }
learner: { batch_size: 64, lr: 2e-3, gamma: 0.6, tau: 0.05, entropy_backup: false }
replay: { tables: { transitions: { samples_per_insert: 64, min_steps: 200 } } }
eval: { every: 500, episodes: 100, block_size: 50, metric: success_rate }
checkpoint: { every: 1_000 }
