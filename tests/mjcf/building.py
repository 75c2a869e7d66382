"""`robot=mujoco` from a command's words, and small models to give it."""

import numpy as np

from greenroom.run.request import new_config
from robots.mjcf.loading import QUADRUPED
from robots.robot import Robot
from tests.robots.simulated import start

SMALL_WALK = [
    "+exp=walk",
    "rollout.envs=8",
    "rollout.shard_size=4",
    "rollout.steps=8",
    "learner.minibatch_size=32",
    "robot.episode_seconds=0.3",
    "eval.episodes=2",
    "eval.video=false",
]

ARM = """
<mujoco>
  <compiler angle="radian"/>
  <option gravity="0 0 0" integrator="implicitfast"/>
  <default><geom size="0.02" fromto="0 0 0 0.2 0 0"/><joint range="-2 2" armature="0.01"/></default>
  <worldbody>
    <body name="upper"><joint name="shoulder"/><geom type="capsule"/>
      <body name="lower" pos="0.2 0 0"><joint name="elbow"/><geom type="capsule"/>
        <site name="tip" pos="0.2 0 0"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="shoulder" gear="2" ctrlrange="-1 1"/><motor joint="elbow" ctrlrange="-1 1"/>
  </actuator>
  <sensor><jointpos name="encoder" joint="elbow"/></sensor>
</mujoco>
"""


def robot_of(*words, size=2):
    return new_config(words).robot.build(Robot, size)


def walker(*words, size=2):
    return robot_of("+exp=walk", *words, size=size)


def arm(folder, *words, size=2):
    (path := folder / "arm.xml").write_text(ARM)
    return robot_of("robot=mujoco", f"robot.model={path}", *words, size=size)


def changed_quadruped(folder, change):
    """The word that names our quadruped's file after `change` has edited its text."""
    (path := folder / "dog.xml").write_text(change(QUADRUPED.read_text()))
    return f"robot.model={path}"


def hold(robot, steps, offset=0.0):
    """The last of so many steps with the action that keeps the pose."""
    actions = np.tile(robot.sim.actuation.rest + offset, (robot.size, 1)).astype(np.float32)
    for _ in range(steps):
        step = robot.step(actions)
    return step


def stood(robot, steps=25):
    start(robot)
    return hold(robot, steps)
