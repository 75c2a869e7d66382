# Lifts, carries the cube over the bin and lets it fall, for robot=so101_place.
_target_: robots.so101.lift_expert.PlaceExpert
pace: 0.9 # the share of the largest step that it takes
tolerant: false # true: it grasps in a way that forgives a student's rough view
