# @package _global_
# The ACT of so101_lift_base, from demonstrations on the virtual arm, in real time.
defaults:
  - so101_lift_base
  - override /robot: so101_virtual_lift
  - _self_

stages:
  demonstrations:
    expert: null
    robot: null
    noise: 0
    virtual_arm:
      - scene=so101_lift_camera
      - robot=so101_virtual_lift
      - robot.time_limit=50
      - teleop=scripted
      - teleop.noise=0.05
total_updates: 400
eval: { episodes: 0, target: null }
