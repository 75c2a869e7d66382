# @package _global_
# Walks on stairs, and sees their heights. The steps grow whenever it tracks well enough.
defaults:
  - walk
  - override /robot: legged_stairs
  - _self_

robot:
  curriculum:
    # Stairs give falls enough to learn from.
    lean: null
    commands: null
    standing: null
    step_height:
      setting: stairs.height
      term: threshold
      start: 0.01
      end: ${robot.stairs.height}
      by: 0.01
      metric: velocity_error
      below: 0.3
      every: 100_000

total_steps: 4_000_000
rollout: { envs: 256, shard_size: 128, steps: 24 } # a stumble takes longer to end in a fall
policy: { hidden: [128, 64] }
learner: { gamma: 0.98, symmetry: 10 }
