# Inverse kinematics for robot=so101_reach. It has no settings.
_target_: robots.so101.reach.ReachExpert
