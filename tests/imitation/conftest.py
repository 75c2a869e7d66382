import pytest

from greenroom import cli
from tests.imitation.homing import EXPERT, ROBOT, record_words
from tests.running import train


@pytest.fixture(scope="session")
def demonstrations(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded") / "homing"
    assert cli.run(record_words(*ROBOT, EXPERT, "episodes=40", f"output={folder}")) == 0
    return folder


@pytest.fixture(scope="session")
def cloning(demonstrations):
    sizes = ["policy.hidden=[32]", "learner.batch_size=32", "learner.lr=1e-2", "total_updates=230"]
    return ["+exp=bc", *ROBOT, f"data.paths=[{demonstrations}]", *sizes, "eval.episodes=20"]


@pytest.fixture(scope="session")
def clone(tmp_path_factory, cloning):
    folder = tmp_path_factory.mktemp("cloned") / "run"
    train(folder, *cloning, "eval.every=70", "checkpoint.every=130", "learner.validation_every=50")
    return folder
