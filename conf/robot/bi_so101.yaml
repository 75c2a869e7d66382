# Two SO-101 followers as one robot, used like robot=so101. so101_real.yaml explains the keys.
_target_: robots.hardware.real_robot.RealRobot
type: bi_so_follower
id: null               # the arms were calibrated as ID_left and ID_right
calibration_dir: null
cameras: {}
options:
  left_arm_config: { port: null }
  right_arm_config: { port: null }
fps: 30
time_limit: null
reset_seconds: 60
requires_task: true
judge:
  _target_: robots.hardware.judges.NoJudge
motors:
  left_shoulder_pan:  &pan {stop: hold, unit: deg, low: -110, high: 110, max_step: 20, rest: 0, home: 0}
  left_shoulder_lift: &lift {stop: hold, unit: deg, low: -105, high: 105, max_step: 20, rest: -100, home: -45}
  left_elbow_flex:    &elbow {stop: hold, unit: deg, low: -100, high: 100, max_step: 20, rest: 96, home: 45}
  left_wrist_flex:    &flex {stop: hold, unit: deg, low: -100, high: 100, max_step: 20, rest: 55, home: 0}
  left_wrist_roll:    &roll {stop: hold, unit: deg, low: -157.2, high: 162.8, max_step: 20, rest: 0, home: 0}
  left_gripper:       &grip {stop: hold, unit: percent, low: 0, high: 100, max_step: 20, rest: 2, home: 30, grips: true}
  right_shoulder_pan: *pan
  right_shoulder_lift: *lift
  right_elbow_flex: *elbow
  right_wrist_flex: *flex
  right_wrist_roll: *roll
  right_gripper: *grip
sag: robots.hardware.so101.typical_sag
# Each box is measured from its own arm's base, with y to the left. Side by side and 40 cm apart,
# the arms meet only at the line between them. Where you let the boxes overlap, they can collide.
workspaces:
  left:  {points: robots.hardware.so101.hull_points, low: [-0.5, -0.2, 0.005], high: [0.6, 0.55, 0.65]}
  right: {points: robots.hardware.so101.hull_points, low: [-0.5, -0.55, 0.005], high: [0.6, 0.2, 0.65]}
safety: {stall_travel: 1.5, stall_error: 8, max_tracking_error: 35, slow_speed: 45, arrival_error: 4}
