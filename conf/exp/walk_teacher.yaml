# @package _global_
# Walks on stairs, and sees their heights. The steps grow whenever it tracks well enough.
defaults:
  - walk
  - override /robot: legged_stairs
  - _self_

robot:
  curriculum:
    lean: { end: 0.6 }
    commands: null # the steps rise with the velocity error, which more commands would raise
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
policy: { hidden: [128, 64] }
learner: { gamma: 0.98, symmetry: 10 }
