# @package _global_
# so101_lift_corrections on the virtual arm, in real time. The last 50 episodes have no operator.
defaults:
  - so101_lift_corrections
  - override /robot: so101_virtual_lift
  - override /expert: null
  - _self_

stages:
  base:
    choose: { exp: so101_virtual_base }
expert: null
operator: null
rollout: { envs: 1, shard_size: 1, steps: 900 }
eval: { episodes: 0, robot_episodes: 50 }
link: { port: 0 }
virtual_arm:
  [scene=so101_lift_camera, robot=so101_virtual_lift, start=home, teleop=scripted, teleop.operator.hold=20]
