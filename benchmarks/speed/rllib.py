"""RLlib's PPO on a workload, on the same bare Ray node as Greenroom's."""

import math

import gymnasium

from benchmarks.speed.peer import Job
from greenroom.cluster.local_ray import local_ray


def main(job: Job) -> None:
    from ray.rllib.algorithms.ppo import PPOConfig  # only now: Ray reads its settings on import
    from ray.rllib.connectors.env_to_module import MeanStdFilter
    from ray.rllib.core.rl_module.rl_module import RLModuleSpec
    from ray.tune import register_env

    from benchmarks.speed.rllib_network import Network

    learner, round_steps = job.learner, job.envs * job.steps
    pixels = isinstance(job.environment().observation_space, gymnasium.spaces.Dict)
    register_env(
        "task", lambda _: gymnasium.wrappers.NormalizeReward(job.environment(), learner["gamma"])
    )
    algorithm = (
        PPOConfig()
        .environment("task", disable_env_checking=True)
        .env_runners(
            num_env_runners=job.workers,
            num_envs_per_env_runner=job.envs // max(1, job.workers),
            num_cpus_per_env_runner=0,
            rollout_fragment_length=job.steps,
            env_to_module_connector=None if pixels else lambda *_: MeanStdFilter(),
        )
        .training(
            train_batch_size_per_learner=round_steps,
            minibatch_size=learner["minibatch_size"],
            num_epochs=learner["epochs"],
            lr=[[0, learner["lr"]], [job.budget, 0.0]],
            gamma=learner["gamma"],
            lambda_=learner["gae_lambda"],
            clip_param=learner["clip"],
            use_kl_loss=False,
            vf_clip_param=math.inf,
        )
        .rl_module(rl_module_spec=RLModuleSpec(Network, model_config={"policy": job.policy}))
        .debugging(seed=job.seed)
        .build_algo()
    )
    for step in range(round_steps, job.budget + round_steps, round_steps):
        algorithm.train()
        job.log_update(step)
    algorithm.stop()


if __name__ == "__main__":
    with local_ray(runtime_envs=False):
        main(Job.from_arguments())
