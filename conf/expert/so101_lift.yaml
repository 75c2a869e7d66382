# Hovers, descends, closes and raises, for robot=so101_lift.
_target_: robots.so101.lift_expert.LiftExpert
pace: 0.9 # the share of the largest step that it takes
tolerant: false # true: it grasps in a way that forgives a student's rough view
