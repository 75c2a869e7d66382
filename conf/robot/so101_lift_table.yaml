# One arm at one table, as an owner has it: the cube moves, and the room and the servos do not.
# It stands in for the virtual arm where that would take too long. See docs/improving.md.
defaults:
  - so101_lift_camera
  - _self_

servo_stiffness: 9.3
dynamics_spread: 0
start_noise: 2
cameras:
  front: &steady { shift: 0, turn: 0, zoom: 0, latency: [0.04, 0.04], fps: [10, 10] }
  wrist: *steady
looks: { colours: 0, any_colour: [], textures: 0, light: 0, shadows: 0, clutter: 0, exposure: 0, noise: 0.01, blur: 0 }
