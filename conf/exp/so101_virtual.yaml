# @package _global_
# Scores a policy from +exp=so101_reach on the virtual arm, through LeRobot's driver, in real time.
defaults:
  - so101_reach
  - _self_

init_from: ???
# One round on the twin, in which PPO only warms its critic up: the policy acts as it came.
total_steps: 1
eval: { every: null, video: false, robot_episodes: 20 }
link: { port: 0 }
virtual_arm: [role=evaluate]
