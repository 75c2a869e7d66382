# Gymnasium's Walker2d-v5, step for step, on batched MuJoCo. It has no settings.
_target_: robots.locomotion.Walker2d
