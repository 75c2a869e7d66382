# The SO-101 twin puts a cube into a bin: 150 steps at 30 Hz.
defaults:
  - so101_lift
  - _self_

_target_: robots.so101.place.Place
bin: { size: 0.09, height: 0.03, colour: [0.85, 0.15, 0.12] } # inside, in metres; RGB
