# An SO-101 follower doing a task of your own, recorded as lerobot-record would. See docs/recording.md.
# Its motors, workspace and safety settings are those of so101_real.
defaults:
  - so101_real
  - _self_

time_limit: null     # you end each episode; a number of steps ends it for you
reset_seconds: 60    # between episodes, unless you go on sooner; the arm follows the leader meanwhile
requires_task: true  # task="Put the cube in the bin"
zero: calibration    # datasets and policies get the driver's own readings, as with LeRobot
judge:
  _target_: robots.hardware.judges.NoJudge
