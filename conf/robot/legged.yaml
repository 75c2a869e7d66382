# Any legged robot, following a commanded velocity. See docs/walking.md.
defaults:
  - mujoco
  - _self_

episode_seconds: 20
collisions: feet
physics:
  { timestep: 0.01, integrator: implicitfast, solver: pgs, iterations: 10, cone: pyramidal, impratio: 1 }
action: { mode: position, joints: legs, scale: 1, stiffness: auto, damping: auto, delay: [0, 0.01] }
commands:
  velocity: { ahead: [-1, 1], left: [-0.5, 0.5], turn: [-1, 1], standing: 0.08, every: [4, 8] }
observations:
  joint_position: { noise: 0.01 }
  joint_velocity: { noise: 0.5 }
  base_angular_velocity: { noise: 0.1 }
  gravity: { noise: 0.03 }
  last_action: {}
  command: { name: velocity }
  clock: { frequency: 2.5 }
  base_linear_velocity: { privileged: true }
  foot_height: { privileged: true }
rewards:
  track_velocity: { weight: 3, std: 0.6 }
  track_closely: { term: track_velocity, weight: 3, std: 0.2 }
  track_turn: { weight: 1.5, std: 0.5 }
  gait: { weight: 4, lift: 0.25, frequency: "${...observations.clock.frequency}" }
  bounce: { weight: -1 }
  wobble: { weight: -0.05 }
  tilt: { weight: -10 }
  height_error: { weight: -20 }
  slip: { weight: -0.1 }
  pose_error: { weight: -0.2 }
  action_rate: { weight: -0.2 }
  terminated: { weight: -100 }
terminations:
  fell: {}
success:
  alive: {}
events:
  start_pose: { spread: 0.1 }
  start_heading: {}
  ground_friction: { range: [0.4, 1] }
  joint_friction: { range: [0, 0] } # any at all slows the solver
  joint_damping: { scale: [0, 1.25] }
  mass: { scale: [0.9, 1.1] }
  gains: { scale: [0.9, 1.1] }
  push: { speed: 0.5, every: [2, 4] }
metrics:
  velocity_error: {}
  turn_error: {}
  command_speed: {}
