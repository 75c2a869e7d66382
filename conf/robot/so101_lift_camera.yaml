# The lift, seen by a front and a wrist camera in a room that changes. See docs/cameras.md.
defaults:
  - so101_lift
  - _self_

hide_cube: true
episode_steps: 90
cameras:
  front:
    size: [32, 32]
    position: [0.56, 0.06, 0.38] # metres from the base: ahead, to the left, up
    target: [0.19, 0.06, 0.02]
    fovy: 48
    # Drawn for each episode.
    shift: 0.02
    turn: 3
    zoom: 0.08
    latency: [0, 0.12]
    fps: [10, 30]
  wrist:
    size: [32, 32]
    body: wrist_roll # the jaws point along its -z, and open along x
    position: [0, 0.065, -0.01]
    target: [0, 0, -0.13]
    up: [0, 1, 0]
    fovy: 70
    shift: 0.007
    turn: 3
    zoom: 0.08
    latency: [0, 0.12]
    fps: [10, 30]
looks:
  colours: 0.12
  any_colour: ["printed*"]
  textures: 0.5
  light: 0.6
  shadows: 0.5
  clutter: 8
  clutter_area: [[-0.5, -0.6], [0.4, 0.6]]
  clear_area: [[-0.05, -0.2], [0.6, 0.3]]
  exposure: 0.3
  noise: 0.04
  blur: 0.5
