# An SO-101 with the two cameras of +exp=so101_lift_camera. You judge, with s and f. See docs/cameras.md.
defaults:
  - so101_real
  - _self_

cameras:
  front: { type: opencv, index_or_path: 0, width: 640, height: 480, fps: 30 }
  wrist: { type: opencv, index_or_path: 2, width: 640, height: 480, fps: 30 }
time_limit: 150
reset_seconds: 10 # to put the cube back
judge:
  _target_: robots.hardware.judges.OperatorJudge
