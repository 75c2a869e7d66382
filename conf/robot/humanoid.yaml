# Gymnasium's Humanoid-v5, step for step, on batched MuJoCo. It has no settings.
_target_: robots.spatial_locomotion.Humanoid
