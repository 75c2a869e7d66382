# Gymnasium's Ant-v5, step for step, on batched MuJoCo. It has no settings.
_target_: robots.spatial_locomotion.Ant
