"""What every trainer is given. The network, batch and epochs are those of the experiment."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    title: str
    experiment: str
    task: str  # Gymnasium's id
    target: float  # for the mean return of the last training episodes, one for each environment
    batched: bool  # the experiment's own robot is a batched simulator, not Gymnasium's
    seconds: float = 15  # the least that a run trains


WORKLOADS = {
    "halfcheetah": Workload("HalfCheetah", "halfcheetah", "HalfCheetah-v5", 300, True, 40),
    "hopper": Workload("Hopper", "hopper", "Hopper-v5", 300, True),
    "cartpole": Workload("CartPole", "cartpole", "CartPole-v1", 200, False),
    "pixels": Workload("pixels", "pixel_reach", "robots.pixel_task:PixelReach-v0", -8, False),
}
