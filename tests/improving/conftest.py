import pytest
import safetensors.torch
import timm
import torch

from greenroom import cli
from tests.imitation.homing import EXPERT, ROBOT, record_words
from tests.improving import lamp
from tests.running import train


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """A hasty clone on the homing task, which plays chunks of 3 from a history."""
    folder = tmp_path_factory.mktemp("hasty")
    assert cli.run(record_words(*ROBOT, EXPERT, "episodes=4", f"output={folder}/data")) == 0
    words = [f"data.paths=[{folder}/data]", "policy={hidden:[32],history:2,chunk:3}"]
    train(folder / "clone", "+exp=bc", *ROBOT, *words, "total_updates=20", "eval.episodes=64")
    return folder / "clone"


@pytest.fixture(scope="session")
def marked(tmp_path_factory):
    """Shaky episodes of the lamp task, of which some succeed."""
    folder = tmp_path_factory.mktemp("marked") / "data"
    words = record_words(*lamp.ROBOT, EXPERT, "episodes=40", "noise=0.15", f"output={folder}")
    assert cli.run(words) == 0
    return folder


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """The words for a tiny one that needs no download."""
    file = tmp_path_factory.mktemp("backbone") / "model.safetensors"
    torch.manual_seed(0)
    model = timm.create_model("test_resnet", zero_init_last=False)
    safetensors.torch.save_file(model.state_dict(), file)
    return ["backbone=test_resnet", f"backbone_file={file}"]


@pytest.fixture(scope="session")
def classifier(tmp_path_factory, marked, backbone):
    folder = tmp_path_factory.mktemp("classifier") / "success"
    assert cli.run(["classifier", f"data.paths=[{marked}]", f"output={folder}", *backbone]) == 0
    return folder
