"""Stable-Baselines3's PPO on a workload."""

from typing import Any

from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize
from torch import Tensor

from benchmarks.speed.peer import Job, PixelFeatures


class _Pixels(BaseFeaturesExtractor):
    def __init__(self, space: spaces.Dict, policy: dict[str, Any]) -> None:
        colours, height, width = space["image"].shape  # Stable-Baselines3 has moved the colours
        features = PixelFeatures((height, width, colours), space["state"].shape[0], policy)
        super().__init__(space, features.size)
        self.features = features

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        return self.features(observation["state"], observation["image"].movedim(1, -1))


def main(job: Job) -> None:
    class Logging(PPO):
        def train(self) -> None:
            super().train()
            job.log_update(self.num_timesteps)

    makers, learner, hidden = [job.environment] * job.envs, job.learner, job.policy["hidden"]
    envs = SubprocVecEnv(makers, "fork") if job.processes else DummyVecEnv(makers)
    network = {"net_arch": hidden, "log_std_init": job.policy["initial_log_std"]}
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
    main(Job.from_arguments())
