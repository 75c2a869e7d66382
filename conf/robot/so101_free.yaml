# The SO-101 twin with no task and no reward: 300 steps at 30 Hz. It takes so101_reach's settings
# for the arm, and observes tool.x, tool.y and tool.z beside its joints.
_target_: robots.so101.free.FreeArm
clock_period: 4.0 # seconds; it also observes the sine and cosine of this clock
