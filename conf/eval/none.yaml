defaults:
  - final
  - _self_

episodes: 0
robot_episodes: 0
