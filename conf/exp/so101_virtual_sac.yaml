# @package _global_
# SAC learns reach from scratch on the virtual arm, in real time. The twin only gives the ten
# demonstrations and a second score. For a real arm, set virtual_arm=null and attach it.
defaults:
  - so101_reach_sac
  - override /robot: so101_real
  - _self_

robot:
  motors: # the ranges of this arm's calibration, so that SAC asks its critics about no goal beyond
    shoulder_lift: { low: -100, high: 100 }
    elbow_flex: { low: -96.8, high: 96.8 }
    wrist_flex: { low: -95, high: 95 }
stages:
  demonstrations:
    robot: ${eval.robot}
rollout: { envs: 1, shard_size: 1, steps: 60 } # an update for every episode
eval:
  every: 2_000
  episodes: 100
  robot: { _target_: robots.so101.reach.Reach }
  robot_episodes: 50
link: { port: 0 }
virtual_arm: [role=collect]
