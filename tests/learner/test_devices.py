import subprocess
import sys

import pytest
import torch

from benchmarks.devices import ALGORITHMS, Workload
from greenroom.run.request import new_config
from tests.running import ROOT


@pytest.mark.parametrize(
    ("width", "side", "gains"), [(64, 0, False), (1024, 0, True), (64, 64, True)]
)
def test_auto_leaves_alone_a_gpu_that_is_only_visible(width, side, gains, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    ready = Workload("ppo", {"hidden": [width] * 2}, side).learner("auto").ready()
    assert (ready.device, ready.gains_from_gpu) == ("cpu", gains)


def test_auto_leaves_alone_a_reserved_gpu_that_would_not_help(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert Workload("ppo", {}).learner("auto", gpu_reserved=True).ready().device == "cpu"


@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_benchmark_has_the_default_settings(name):
    defaults = new_config(["robot=hopper", f"learner={name}"]).algorithm.settings
    assert ALGORITHMS[name].settings.items() <= defaults.items()


@pytest.mark.slow
def test_the_gpus_tests_need_no_cluster_config_or_simulator():
    absent = ["greenroom", "ray", "hydra", "mujoco", "pyarrow", "av", "yaml"]
    code = f"import sys; sys.modules |= dict.fromkeys({absent}); "  # so importing one fails
    code += "import tests.gpu.test_learner, learner.sac, learner.ppo"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
