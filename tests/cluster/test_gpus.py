"""What is reserved, on a Ray that is told it has one GPU. None need be there."""

import os
import time
from unittest import mock

import pytest
import torch

from greenroom.callbacks import Callback
from greenroom.checkpoints.loading import load_saved_policy
from greenroom.cluster.interface import WorkerRole, WorkerSpec
from greenroom.cluster.local_ray import import_ray, local_ray
from greenroom.cluster.opening import open_cluster
from greenroom.run.request import new_config
from robots.errors import InputError
from tests.running import metrics, train, wait_for

RUN = [
    "+exp=cartpole",
    "cluster=existing",
    "rollout={envs: 4, shard_size: 2, steps: 8}",
    "learner={epochs: 1, minibatch_size: 32}",
    "total_steps=32",
    "actors={count: 1, cpus: 0}",
    "eval.episodes=0",
]


def reserved():
    return round(1 - import_ray().available_resources().get("GPU", 0), 3)


class Watcher(Callback):
    def on_round(self, run, metrics):
        time.sleep(1.5)  # Ray reports its resources once a second
        run.log({"reserved": reserved()})


class Probe:
    def gpus(self):
        return len(import_ray().get_gpu_ids())


@pytest.fixture(scope="module")
def one_gpu():
    with mock.patch.dict(os.environ, RAY_OVERRIDE_RESOURCES='{"GPU": 1}'):
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        with local_ray(cpus=2, runtime_envs=False):
            yield


@pytest.fixture(autouse=True)
def all_free(one_gpu):
    wait_for(lambda: reserved() == 0, seconds=30)


def finish(cluster, call):
    wait_for(lambda: cluster.wait(0.1) or call.done, seconds=120)
    return call.result()


@pytest.mark.slow
def test_all_who_ask_share_the_gpu_and_nobody_else_gets_any():
    words = [*RUN, "actors={count: 2, device: cuda}", "eval.device=cuda", "learner.device=cuda"]
    with open_cluster(new_config(words)) as cluster:
        actor = WorkerSpec(WorkerRole.ACTOR, Probe, "cuda")
        assert len(cluster.places(actor, 5, 5)) == 2
        # As learners, they are not held to what torch finds.
        specs = [WorkerSpec(WorkerRole.LEARNER, Probe, "cuda")] * 4
        specs.append(WorkerSpec(WorkerRole.ACTOR, Probe))
        workers = [cluster.spawn("probe", spec) for spec in specs]
        assert [finish(cluster, w.call(Probe.gpus)) for w in workers] == [1, 1, 1, 1, 0]
        wait_for(lambda: reserved() == 1 and not cluster.has_free_gpu(), seconds=30)


@pytest.mark.slow
def test_a_gpu_that_another_job_holds_is_refused_by_the_key_that_asks():
    ray = import_ray()
    other_job = ray.util.placement_group([{"GPU": 1}])
    wait_for(lambda: reserved() == 1, seconds=30)
    for key in ("learner.device", "actors.device", "eval.device"):
        message = f"{key}=cuda needs 1 GPU, .* 1 GPUs, of which 0 are free. Set {key}=cpu"
        config = new_config([*RUN, f"{key}=cuda"])
        with pytest.raises(InputError, match=message), open_cluster(config):
            pass
    with open_cluster(new_config(RUN)) as cluster:
        assert not cluster.has_free_gpu()  # so `auto` stays on the CPU
    ray.util.remove_placement_group(other_job)


@pytest.mark.slow
@pytest.mark.parametrize("hidden, share", [("[64,64]", 0), ("[512,512]", 1)])
def test_auto_reserves_a_gpu_only_for_a_large_network(hidden, share, tmp_path):
    watcher = f"callbacks=[{{_target_: {__name__}.Watcher}}]"
    train(tmp_path, *RUN, f"policy.hidden={hidden}", watcher)
    assert metrics(tmp_path, "callbacks/reserved")[0]["callbacks/reserved"] == share
    used = "cuda" if share and torch.cuda.is_available() else "cpu"
    assert load_saved_policy(tmp_path).origin.device == used


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_reserved_gpu_that_torch_cannot_use_is_refused_by_its_key(tmp_path):
    with pytest.raises(InputError, match=r"eval\.device=cuda cannot be used here"):
        train(tmp_path, *RUN, "eval={episodes: 1, device: cuda}")
