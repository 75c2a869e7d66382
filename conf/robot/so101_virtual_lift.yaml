# The virtual arm at the table of so101_lift_camera, as `attach` and a run see it.
defaults:
  - so101_real
  - _self_

cameras:
  front: &virtual { type: virtual, width: 640, height: 480, fps: 10 }
  wrist: *virtual
image_sizes: { front: [32, 32], wrist: [32, 32] }
time_limit: 90
judge: { _target_: robots.hardware.judges.OperatorJudge } # a virtual arm brings its own
motors: # the ranges of its calibration; at home, the hand hangs over the cube's region
  shoulder_lift: { low: -100, high: 100, home: -25 }
  elbow_flex: { low: -96.8, high: 96.8, home: 15 }
  wrist_flex: { low: -95, high: 95, home: 75 }
