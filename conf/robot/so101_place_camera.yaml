# Placing, with the lift's cameras and room.
defaults:
  - so101_lift_camera
  - _self_

_target_: robots.so101.place.Place
episode_steps: 150
bin: { size: 0.09, height: 0.03, colour: [0.85, 0.15, 0.12] } # inside, in metres; RGB
