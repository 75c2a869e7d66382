# @package _global_
# Follows a commanded velocity, on any legged robot: robot.model=PATH. See docs/walking.md.
defaults:
  - override /robot: legged

# Training grows harder than evaluation. Most falls follow a reversed command or a push at a stand,
# and are too rare to learn from.
robot:
  curriculum:
    lean: { setting: terminations.fell.tilt, term: ramp, start: 1, end: 0.4, steps: 1_000_000 }
    commands: { setting: commands.velocity.every, term: ramp, start: 6, end: 2, steps: 1_000_000 }
    standing:
      { setting: commands.velocity.standing, term: ramp, start: 0.08, end: 0.15, steps: 1_000_000 }

total_steps: 3_500_000
rollout: { envs: 512, shard_size: 256, steps: 12, on_error: reset }
policy: { hidden: [64, 64], activation: elu, initial_log_std: -1.3 }
learner:
  { epochs: 5, minibatch_size: 1536, lr: 2.5e-3, gamma: 0.97, gae_lambda: 0.8, entropy_weight: 0.005 }
eval:
  { every: null, episodes: 100, block_size: 50, metric: velocity_error, better: lower, video: true }
checkpoint: { every: 1_000_000 }
