"""The time of a round's update on the CPU and on the GPU, by the network's size.

usage: OMP_NUM_THREADS=1 python -m benchmarks.devices [ppo] [sac] [bc]

It sets the thresholds in `learner/devices.py`. The data is made up, so that it needs neither Ray,
Hydra nor a simulator, and the CPU has the one thread that a learner has by default.
"""

import os
import statistics
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from learner.plan import LearnerPlan, LearnerState, UpdateResult
from learner.service import Learner
from replay.queue import LocalHandle, RolloutRef
from replay.rollout import Rollout
from replay.service import ReplayService
from replay.table import ReplaySettings, TableSettings
from robots.recipe import Recipe
from robots.spec import IMAGE_PREFIX, STATE, Feature, RobotSpec

# The defaults of conf/learner.
# fmt: off
ALGORITHMS = {
    "ppo": Recipe("learner.ppo.PPO", {
        "epochs": 5, "minibatch_size": 512, "lr": 1e-3, "schedule": "linear", "target_kl": 0.01,
        "max_kl": None, "gamma": 0.99, "gae_lambda": 0.95, "clip": 0.2, "entropy_weight": 0.0,
        "max_grad_norm": 1.0, "decoupled": True, "max_importance": 2.0, "normalise_rewards": True,
        "critic_hidden": None, "critic_observations": None, "critic_warmup_rounds": 10,
        "starting_noise": [0.1, 0.3], "bc_weight": 1.0, "bc_final_weight": 0.0,
        "bc_decay_share": 0.5, "bc_steps": 1024, "residual_hidden": [64, 64],
        "residual_limit": 1.0, "kernel": True, "sequence_length": 32,
    }),
    "sac": Recipe("learner.sac.SAC", {
        "batch_size": 128, "lr": 1e-3, "schedule": "constant", "weight_decay": 0.0, "gamma": 0.99,
        "critics": 2, "critic_hidden": [64, 64], "critic_observations": None, "policy_every": 2,
        "initial_temperature": 0.1, "target_entropy": -1.0, "entropy_backup": True,
        "critic_warmup_updates": 2000, "kernel": True, "sequence_length": 8, "burn_in": 8,
    }),
    "bc": Recipe("learner.bc.BC", {
        "loss": "mse", "batch_size": "auto", "lr": "auto", "schedule": "auto",
        "weight_decay": "auto", "max_grad_norm": "auto", "noise": None, "update_normalisers": False,
        "validation_every": 200, "validation_steps": 2048, "sequence_length": 16, "burn_in": 32,
    }),
}
# fmt: on
TABLES = {"ppo": "rollouts", "sac": "transitions", "bc": "demonstrations"}


@dataclass(frozen=True)
class Workload:
    """HalfCheetah's shapes, and a square camera if `side` is above 0."""

    algorithm: str
    policy: Mapping[str, Any]
    side: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)  # in place of the algorithm's
    shape: tuple[int, int] = (128, 32)  # steps and environments of a round

    @property
    def spec(self) -> RobotSpec:
        camera = {f"{IMAGE_PREFIX}front": Feature((self.side, self.side, 3), "uint8")}
        features = {STATE: Feature((17,))} | (camera if self.side else {})
        return RobotSpec("made up", features, Feature((6,), low=(-1,) * 6, high=(1,) * 6))

    def learner(self, device: str, state: LearnerState | None = None, **plan: Any) -> Learner:
        recipe, tables = ALGORITHMS[self.algorithm], frozenset({TABLES[self.algorithm]})
        algorithm = Recipe(recipe.target, {**recipe.settings, **self.settings})
        kind = "squashed.SquashedPolicy" if self.algorithm == "sac" else "network.NetworkPolicy"
        policy = Recipe(f"policies.{kind}", self.policy)
        return Learner(LearnerPlan(algorithm, policy, self.spec, 0, tables, device, **plan), state)

    def update(self, learner: Learner, updates: int) -> UpdateResult:
        """The same data every time."""
        table = TableSettings("queue" if self.algorithm == "ppo" else "uniform", 1 << 32)
        service = ReplayService(ReplaySettings({TABLES[self.algorithm]: table}, updates), 0)
        refs, draws = [RolloutRef.of(self._rollout())], learner.algorithm.draws()
        _, served = service.exchange(0, refs, draws, updates)
        return learner.update(LocalHandle(served), updates, 0)

    def _rollout(self) -> Rollout:
        rng, (length, width) = np.random.default_rng(0), self.shape
        observations = {
            key: rng.integers(256, size=(length + 1, width, *f.shape), dtype=np.uint8).astype(
                f.dtype
            )
            for key, f in self.spec.observations.items()
        }
        actions = rng.uniform(-1, 1, (*self.shape, 6)).astype(np.float32)
        zeros, ended = np.zeros(self.shape, np.int32), rng.random(self.shape) < 0.05
        return Rollout(
            observations,
            sampled_actions=actions,
            executed_actions=actions,
            log_probs=np.full(self.shape, -6, np.float32),
            rewards=actions[..., 0],
            terminated=zeros > 0,
            truncated=ended,
            final_observations={key: value[1:][ended] for key, value in observations.items()},
            interventions=zeros > 0,
            tasks=zeros,
            versions=zeros,
        )


def workloads(algorithm: str) -> dict[str, Workload]:
    found = {}
    for width in (64, 128, 256, 512, 1024):
        critics = {"critic_hidden": [width] * 2} if algorithm == "sac" else {}
        found[f"{width} x {width}"] = Workload(algorithm, {"hidden": [width] * 2}, 0, critics)
    for units in (64, 256):
        found[f"GRU of {units}"] = Workload(algorithm, {"memory": units})
    return found | {f"{s} x {s} camera": Workload(algorithm, {}, s) for s in (16, 32, 64)}


def milliseconds(workload: Workload, learner: Learner) -> float:
    """The median of three rounds, after one that warms up. A round ends with weights on the CPU."""
    rounds = [workload.update(learner, updates=32).metrics["learner/seconds"] for _ in range(4)]
    return 1e3 * statistics.median(rounds[1:])


def row(name: str, workload: Workload) -> tuple[str, ...]:
    def on_gpu(**settings: Any) -> float:
        changed = replace(workload, settings={**workload.settings, **settings})
        return milliseconds(changed, changed.learner("cuda"))

    learner = workload.learner("cpu")
    cpu, gpu = milliseconds(workload, learner), on_gpu()
    return (
        workload.algorithm,
        name,
        f"{sum(weights.numel() for weights in learner.algorithm.policy.parameters()):,}",
        f"{cpu:.0f}",
        f"{gpu:.0f}",
        f"{cpu / gpu:.2f}",
        f"{gpu / on_gpu(precision='bfloat16'):.2f}",
        "GPU" if learner.ready().gains_from_gpu else "CPU",
    )


def main(algorithms: list[str]) -> None:
    if not torch.cuda.is_available() or os.environ.get("OMP_NUM_THREADS") != "1":
        sys.exit("This needs a GPU, and OMP_NUM_THREADS=1.")
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    gains = "CPU / GPU | gain from bfloat16"
    print(f"| learner | network | policy's parameters | CPU ms | GPU ms | {gains} | `auto` |")
    for algorithm in algorithms or ALGORITHMS:
        for name, workload in workloads(algorithm).items():
            print(f"| {' | '.join(row(name, workload))} |", flush=True)
    print("PPO with minibatches of 16,384, on the GPU:\n| network | float32 ms | bfloat16 ms |")
    for name, workload in workloads("ppo").items():
        large = [
            replace(workload, settings={"minibatch_size": 16384, "precision": p}, shape=(32, 2048))
            for p in ("float32", "bfloat16")
        ]
        full, mixed = (milliseconds(each, each.learner("cuda")) for each in large)
        print(f"| {name} | {full:.0f} | {mixed:.0f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
