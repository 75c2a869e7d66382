"""Stable-Baselines3's PPO on a workload."""

from typing import Any

from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor, nn

from benchmarks.speed.environments import environments
from benchmarks.speed.peer import Job, PixelFeatures


class _Pixels(BaseFeaturesExtractor):
    def __init__(self, space: spaces.Dict, policy: dict[str, Any]) -> None:
        cameras = sorted(space.keys() - {"state"})
        shapes = [
            (*space[key].shape[1:], space[key].shape[0]) for key in cameras
        ]  # it moves colours
        features = PixelFeatures(shapes, space["state"].shape[0], policy)
        super().__init__(space, features.size)
        self.features, self._cameras = features, cameras

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        images = (observation[key].movedim(1, -1) for key in self._cameras)
        return self.features(observation["state"], *images)


def train(job: Job, algorithm: type, activation: Any) -> None:
    """`algorithm` has the interface of Stable-Baselines3's PPO."""

    class Logging(algorithm):
        def train(self) -> None:
            super().train()
            job.log_update(self.num_timesteps)

    envs, learner = environments(job), job.learner
    network = {
        "net_arch": job.policy["hidden"],
        "log_std_init": job.policy["initial_log_std"],
        "activation_fn": activation,
    }
    if pixels := isinstance(envs.observation_space, spaces.Dict):
        network |= {
            "features_extractor_class": _Pixels,
            "features_extractor_kwargs": {"policy": job.policy},
            "share_features_extractor": False,
            "normalize_images": False,
        }
    Logging(
        "MultiInputPolicy" if pixels else "MlpPolicy",
        VecNormalize(envs, gamma=learner["gamma"], norm_obs_keys=["state"] if pixels else None),
        learning_rate=lambda left: learner["lr"] * max(left, 0),  # its last round overshoots
        n_steps=job.steps,
        batch_size=learner["minibatch_size"],
        n_epochs=learner["epochs"],
        gamma=learner["gamma"],
        gae_lambda=learner["gae_lambda"],
        clip_range=learner["clip"],
        policy_kwargs=network,
        seed=job.seed,
        device="cpu",
    ).learn(job.budget)


if __name__ == "__main__":
    given = Job.from_arguments()
    activations = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU}
    train(given, PPO, activations[given.policy["activation"]])
