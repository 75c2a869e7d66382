"""The learners on a GPU, against themselves on the CPU.

These import nothing of Ray, Hydra or MuJoCo. With those missing, add `--noconftest`.
"""

import time

import numpy as np
import pytest
import torch

from benchmarks.devices import ALGORITHMS, Workload
from learner.plan import TeamPlan

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

GPU = "cuda"
NETWORKS = {
    "mlp": ({}, 0),
    "camera": ({}, 16),
    "history": ({"history": 3}, 0),
    "keypoints": ({"keypoints": 4}, 16),
    "gru": ({"memory": 16}, 0),
    "gru with a camera": ({"memory": 16}, 16),
}
PULL = {"extra_losses": [{"_target_": "tests.learner.own.Pull", "goal": 0.5}]}


@pytest.fixture(autouse=True)
def full_precision():
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


def small(algorithm, network, **settings):
    sizes = {"epochs": 1, "minibatch_size": 128} if algorithm == "ppo" else {"batch_size": 64}
    return Workload(algorithm, *NETWORKS[network], sizes | settings, shape=(32, 8))


def movement(result, start):
    weights = result.snapshot.weights.items()
    return np.concatenate([(v - start.weights[k]).ravel() for k, v in weights if "normal" not in k])


def assert_alike(found, wanted, start):
    """Adam magnifies the rounding of a gradient near 0, so the step is compared as a whole."""
    moved, expected = movement(found, start), movement(wanted, start)
    assert np.linalg.norm(moved - expected) < 0.05 * np.linalg.norm(expected)
    for name in wanted.metrics.keys() - {"learner/seconds", "wait/learner_share"}:
        assert found.metrics[name] == pytest.approx(wanted.metrics[name], rel=0.02, abs=0.01), name


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_update_moves_the_weights_as_it_does_on_the_cpu(algorithm, network):
    workload = small(algorithm, network)
    learners = [workload.learner(device) for device in (GPU, "cpu")]
    assert {p.device.type for p in learners[0].algorithm.parameters()} == {GPU}
    start = learners[1].ready().snapshot
    assert_alike(*(workload.update(learner, 4) for learner in learners), start)


@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_so_does_one_with_a_users_critic_and_loss_over_a_gru(algorithm):
    critic = {"_target_": "examples.extending.network.Network", "dropout": 0.0}
    workload = small(algorithm, "gru", critic=critic, **PULL)
    learners = [workload.learner(device) for device in (GPU, "cpu")]
    start = learners[1].ready().snapshot
    assert_alike(*(workload.update(learner, 4) for learner in learners), start)


@pytest.mark.parametrize(("first", "second"), [(GPU, GPU), (GPU, "cpu"), ("cpu", GPU)])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_learner_with_an_extra_loss_resumes_on_either_device(algorithm, first, second):
    workload = small(algorithm, "mlp", **PULL)
    workload.update(learner := workload.learner(first), 4)
    state = learner.state()
    resumed = workload.update(workload.learner(second, state), 4)
    assert_alike(resumed, workload.update(learner, 4), state.snapshot)


@pytest.mark.parametrize(
    ("width", "reserved", "wanted"), [(64, True, "cpu"), (1024, False, "cpu"), (1024, True, GPU)]
)
def test_auto_takes_only_a_reserved_gpu_and_only_for_a_large_network(width, reserved, wanted):
    learner = Workload("ppo", {"hidden": [width] * 2}).learner("auto", gpu_reserved=reserved)
    assert learner.ready().device == wanted


@pytest.mark.parametrize("network", ["mlp", "camera", "gru"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_mixed_precision_takes_nearly_the_step_of_float32(algorithm, network):
    workloads = [small(algorithm, network, precision=p) for p in ("bfloat16", "float32")]
    start = workloads[1].learner(GPU).ready().snapshot
    mixed, full = (movement(w.update(w.learner(GPU), 4), start) for w in workloads)
    assert 0 < np.linalg.norm(mixed - full) < 0.3 * np.linalg.norm(full)


@pytest.mark.parametrize("algorithm", ["ppo", "bc"])
def test_a_team_of_one_on_nccl_learns_as_a_lone_learner(algorithm):
    """NCCL takes no two learners on one GPU."""
    workload = small(algorithm, "gru", **{"epochs": 3} if algorithm == "ppo" else {})
    member, alone = workload.learner(GPU, team=TeamPlan(0, 1, 60)), workload.learner(GPU)
    while not member.join("127.0.0.1", {})[0]:
        time.sleep(0.05)
    try:
        assert torch.distributed.get_backend() == "nccl"
        member.algorithm.team.copy_from_first(member.algorithm.state_dict().values())
        start = alone.ready().snapshot
        assert_alike(workload.update(member, 4), workload.update(alone, 4), start)
    finally:
        torch.distributed.destroy_process_group()
