"""Trains RLlib's own BC on a folder of episodes, and prints its actions for some observations.

usage: python rllib_bc.py FOLDER OBSERVATIONS_AS_JSON
"""

import json
import sys
from pathlib import Path

from greenroom.cluster.local_ray import local_ray
from greenroom.rllib_episodes import rllib_spaces
from greenroom.rllib_reader import read_rllib_episodes
from robots.opengl import prepare_for_opengl


def clone(folder, observations):
    prepare_for_opengl()  # RLlib imports dm_control, which loads it
    import torch
    from ray.rllib.algorithms.bc import BCConfig

    observation_space, action_space = rllib_spaces(read_rllib_episodes(Path(folder))[0])
    algorithm = (
        BCConfig()
        .environment(
            observation_space=observation_space, action_space=action_space, normalize_actions=False
        )
        .offline_data(
            input_=[folder],
            input_read_episodes=True,
            input_read_batch_size=4,
            dataset_num_iters_per_learner=60,
            materialize_mapped_data=True,
            map_batches_kwargs={"concurrency": 1},
        )
        .training(lr=1e-2, train_batch_size_per_learner=128)
        .debugging(seed=0)
        .rl_module(model_config={"fcnet_hiddens": [16]})
        .build_algo()
    )
    algorithm.train()
    module = algorithm.learner_group._learner.module["default_policy"]
    outputs = module.forward_inference({"obs": torch.tensor(observations)})
    return outputs["action_dist_inputs"][:, : action_space.shape[0]].tolist()  # the means


if __name__ == "__main__":
    # Ray Data sets CPUs aside for each of its stages, however little they use.
    with local_ray(cpus=3):
        actions = clone(sys.argv[1], json.loads(sys.argv[2]))
    print(json.dumps(actions))
