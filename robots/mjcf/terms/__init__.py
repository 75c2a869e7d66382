"""The terms that come with `robot=mujoco`, one module for each list."""
