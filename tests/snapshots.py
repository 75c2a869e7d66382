import torch

from policies.network_settings import NETWORK_POLICY
from policies.policy import build_policy
from robots.recipe import Recipe
from robots.robot import Robot


def untrained_snapshot(robot, **settings):
    """A seeded policy for the robot that a recipe makes."""
    torch.manual_seed(0)
    return build_policy(Recipe(NETWORK_POLICY, settings), robot.build(Robot, 1).spec).snapshot(0)
