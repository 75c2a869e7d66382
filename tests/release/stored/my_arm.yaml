# An SO-101 follower through LeRobot's driver, doing the twin's reach task. See docs/real-robots.md.
_target_: robots.hardware.real_robot.RealRobot
type: so101_follower   # any robot that LeRobot or one of its plug-ins registers
port: null             # such as /dev/ttyACM0
id: null               # the id that the arm was calibrated under
calibration_dir: null  # LeRobot's own folder if not given
cameras: {}            # front: {type: opencv, index_or_path: 0, width: 640, height: 480, fps: 30}
options: {}            # further fields of LeRobot's config for this type
fps: 30
time_limit: 60         # steps in an episode
judge:
  _target_: robots.hardware.so101.ReachJudge
# Goals stay within low..high and the calibrated range, and within max_step of the measured position.
motors:
  shoulder_pan:  {stop: hold, unit: deg, low: -110, high: 110, max_step: 6, rest: 0, home: 0}
  shoulder_lift: {stop: hold, unit: deg, low: -100, high: 100, max_step: 6, rest: -98, home: -45}
  elbow_flex:    {stop: hold, unit: deg, low: -96.8, high: 83.1, max_step: 6, rest: 82, home: 45}
  wrist_flex:    {stop: hold, unit: deg, low: -95, high: 95, max_step: 6, rest: 78, home: 0}
  wrist_roll:    {stop: hold, unit: deg, low: -157.2, high: 162.8, max_step: 6, rest: 0, home: 0}
  gripper:       {stop: hold, unit: percent, low: 0, high: 100, max_step: 8, rest: 2, home: 30, grips: true}
# Metres from the base: x forward, z up. This is all that the arm can reach, down to 1 cm above
# the table. Shrink it to the room that your arm has.
workspace:
  points: robots.hardware.so101.guarded_points
  low: [-0.45, -0.5, 0.01]
  high: [0.55, 0.5, 0.6]
safety:
  max_load: 0.8          # share of full torque that a standing joint may pull with...
  stall_seconds: 0.5     # ...for this long
  max_temperature: 60    # degrees Celsius
  max_tracking_steps: 3  # how far a joint may be from its goal, counted in its max_step
  max_frame_age: 0.25    # seconds
  action_timeout: 3      # seconds of holding for a late action, before freezing
  bus_timeout: 0.05      # seconds that a servo's answer is waited for, at each of 3 tries
  slow_steps: 0.25       # the pace of going home or to rest and of handing over, in max_step
  arrival_steps: 0.6     # how near a pose counts as there, in max_step
