# HalfCheetah for 200 steps, paid -|speed - target| - 0.05 |action|^2. A task's `speed` is the target.
_target_: robots.locomotion.CheetahVelocity
