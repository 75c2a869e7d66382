# Hovers, descends, closes and raises, for robot=so101_lift. It has no settings.
_target_: robots.so101.lift_expert.LiftExpert
