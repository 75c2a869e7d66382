"""rsl_rl's PPO on a workload."""

import math
from typing import Any

import numpy as np
import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

from benchmarks.speed.environments import environments
from benchmarks.speed.peer import Job


class _Environments(VecEnv):
    def __init__(self, job: Job) -> None:
        self._envs, self.cfg, self.device = environments(job), {}, "cpu"
        self.num_envs, (self.num_actions,) = job.envs, self._envs.action_space.shape
        self._seen = self._envs.reset()

    def get_observations(self) -> TensorDict:
        return TensorDict({"state": torch.tensor(self._seen, dtype=torch.float32)}, self.num_envs)

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict]:
        self._seen, rewards, ended, infos = self._envs.step(actions.numpy().clip(-1, 1))
        cut = np.zeros_like(ended)
        cut[ended] = [infos[row]["TimeLimit.truncated"] for row in np.flatnonzero(ended)]
        made = torch.tensor(rewards, dtype=torch.float32), torch.tensor(ended)
        return self.get_observations(), *made, {"time_outs": torch.tensor(cut)}


def main(job: Job) -> None:
    torch.manual_seed(job.seed)
    learner, round_steps = job.learner, job.envs * job.steps
    network: dict[str, Any] = {
        "class_name": "MLPModel",
        "hidden_dims": job.policy["hidden"],
        "activation": job.policy["activation"],
        "obs_normalization": True,
    }
    noise = {"init_std": math.exp(job.policy["initial_log_std"]), "std_type": "log"}
    settings = {
        "num_steps_per_env": job.steps,
        "check_for_nan": False,
        "obs_groups": {"actor": ["state"], "critic": ["state"]},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution", **noise}},
        "critic": network,
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": learner["epochs"],
            "num_mini_batches": round_steps // learner["minibatch_size"],
            "clip_param": learner["clip"],
            "gamma": learner["gamma"],
            "lam": learner["gae_lambda"],
            "entropy_coef": learner["entropy_weight"],
            "learning_rate": learner["lr"],
            "schedule": "fixed",
            "use_clipped_value_loss": False,
        },
    }
    runner = OnPolicyRunner(_Environments(job), settings)
    runner.iteration_callbacks.append(lambda _, n, *__: job.log_update((n + 1) * round_steps))
    runner.learn(math.ceil(job.budget / round_steps))


if __name__ == "__main__":
    main(Job.from_arguments())
