# Any MJCF file, with a task made of terms; see docs/mujoco.md.
_target_: robots.mjcf.robot.MjcfRobot
model: null # the file; null is Greenroom's own quadruped
fps: 50
episode_seconds: 10
collisions: file # or feet: only they collide, and not with the robot; or none
physics: # null keeps the file's
  timestep: null # shortened, if need be, to fit a whole number of times into 1 / fps
  integrator: null
  solver: null
  iterations: null
  cone: null
  impratio: null

base: null # the body with the free joint
feet: null # geoms; null is the lowest at the end of each leg
pose: null # a keyframe, or {JOINT: radians}; null is the keyframe home, or the first, or a crouch

action:
  mode: file # the file's own controls; or position, velocity or torque of each joint
  joints: null # names or patterns, or legs; null is all that have an actuator
  scale: null # the most that a goal differs from the pose, or a velocity or torque from 0
  max_step: null # the policy gives position goals as steps of up to this from where the joints are
  stiffness: null # N m/rad: a number, {JOINT: number}, or auto for legs; null is the file's
  damping: null # N m s/rad, likewise
  delay: [0, 0] # seconds, drawn for each episode

stairs:
  height: null # of a step, in metres; null is no stairs
  spread: 0 # the share by which an episode's steps may be lower
  tread: 0.3
  extent: 7 # along x, on each side of the start

looks: {} # for the observation term camera; see docs/cameras.md
renderer: fast # or opengl

# In each list, NAME: {term: ..., ...}. The term is NAME unless given, and NAME: null removes it.
observations:
  joint_position: {}
  joint_velocity: {}
rewards: {}
terminations: {}
success: {} # an episode succeeds if all of these hold at its end
commands: {}
events: {}
metrics: {}
curriculum: {}
