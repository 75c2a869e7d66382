"""What every trainer is given. The network, batch and epochs are those of Greenroom's words."""

from dataclasses import dataclass

SB3, SBX, RSL_RL, RLLIB = "Stable-Baselines3", "SBX", "rsl_rl", "RLlib"


@dataclass(frozen=True)
class Workload:
    title: str
    words: tuple[str, ...]
    task: str | None  # Gymnasium's id. With none, the peers step Greenroom's own simulator.
    target: float | None  # for the mean return of the last training episodes, one an environment
    peers: tuple[str, ...]  # SBX reads no pictures beside a state, and rsl_rl makes no choices
    batched: bool = False  # Greenroom has a simulator of its own for Gymnasium's task
    in_envpool: bool = False
    seconds: float = 15  # the least that a run trains


_ALL = (SB3, SBX, RSL_RL, RLLIB)
_LIFT = (
    "robot=so101_lift_camera",
    "policy=cnn",
    "rollout={envs: 32, shard_size: 16, steps: 32}",
    "learner={minibatch_size: 128, epochs: 3}",
)
WORKLOADS = {
    "halfcheetah": Workload(
        "HalfCheetah", ("+exp=halfcheetah",), "HalfCheetah-v5", 300, _ALL, True, True, 20
    ),
    "hopper": Workload("Hopper", ("+exp=hopper",), "Hopper-v5", 300, _ALL, True, True),
    "cartpole": Workload(
        "CartPole", ("+exp=cartpole",), "CartPole-v1", 200, (SB3, SBX, RLLIB), in_envpool=True
    ),
    "pixels": Workload(
        "pixels", ("+exp=pixel_reach",), "robots.pixel_task:PixelReach-v0", -8, (SB3, RLLIB)
    ),
    "walk": Workload("walk", ("+exp=walk",), None, None, (SB3, SBX, RSL_RL)),
    "lift": Workload("camera lift", _LIFT, None, None, (SB3,)),
}
