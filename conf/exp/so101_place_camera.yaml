# @package _global_
# The same for putting the cube into a bin.
defaults:
  - so101_lift_camera
  - override /robot: so101_place_camera
  - override /expert: so101_place
  - _self_

total_steps: 600_000
rollout: { episode_steps: 100 }
