# An SO-101 follower through LeRobot's driver, doing the twin's reach task. See docs/real-robots.md.
_target_: robots.hardware.real_robot.RealRobot
type: so101_follower   # any robot that LeRobot or one of its plug-ins registers
port: null             # such as /dev/ttyACM0
id: null               # the id that the arm was calibrated under
calibration_dir: null  # LeRobot's own folder if not given
cameras: {}            # front: {type: opencv, index_or_path: 0, width: 640, height: 480, fps: 30}
image_sizes: {}        # front: [HEIGHT, WIDTH] crops and averages its frames down; a policy sets its own
options: {}            # further fields of LeRobot's config for this type
fps: 30
time_limit: 60         # steps in an episode
judge:
  _target_: robots.hardware.so101.ReachJudge
# Goals stay within low..high and the calibrated range, and within max_step of the measured position.
# Each motor also takes a zero_offset: its reading in the model's zero pose, which `check` helps to find.
motors:
  shoulder_pan:  {stop: hold, unit: deg, low: -110, high: 110, max_step: 20, rest: 0, home: 0}
  shoulder_lift: {stop: hold, unit: deg, low: -105, high: 105, max_step: 20, rest: -100, home: -45}
  elbow_flex:    {stop: hold, unit: deg, low: -100, high: 100, max_step: 20, rest: 96, home: 45}
  wrist_flex:    {stop: hold, unit: deg, low: -100, high: 100, max_step: 20, rest: 55, home: 0}
  wrist_roll:    {stop: hold, unit: deg, low: -157.2, high: 162.8, max_step: 20, rest: 0, home: 0}
  gripper:       {stop: hold, unit: percent, low: 0, high: 100, max_step: 20, rest: 2, home: 30, grips: true}
zero: model # policies and datasets get the readings less each zero_offset, as on the twin; or calibration
sag: robots.hardware.so101.typical_sag # how the arm's weight bears on its joints
# Metres from the base: x forward, z up. This is all that the arm can reach, down to 5 mm above
# the table. Shrink it to the room that your arm has.
workspace:
  points: robots.hardware.so101.hull_points
  low: [-0.5, -0.55, 0.005]
  high: [0.6, 0.55, 0.65]
safety: # degrees and seconds; for the gripper, percent
  stall_seconds: 0.5       # a joint is stalled if for this long...
  stall_travel: 1.5        # ...it moves less than this, while it pulls...
  stall_error: 8           # ...at a goal this much further off than gravity explains...
  max_load: 0.8            # ...or with this share of the torque that it may use
  max_squeeze: 6           # how far a closing gripper's goal may lie inside what it holds
  max_tracking_error: 35   # how far a joint may ever be from its goal, beyond its sag
  max_temperature: 60      # degrees Celsius
  max_frame_age: 0.25
  action_timeout: 3        # of holding for a late action, before freezing
  bus_timeout: 0.05        # that a servo's answer is waited for, at each of 3 tries
  lag_seconds: 0.1         # by which a moving joint follows its goal
  slow_speed: 45           # a second: going home or to rest, and handing over
  arrival_error: 4         # how near a pose counts as there, beyond the sag
  tool_speed: 0.1          # metres a second, under a keyboard or gamepad
