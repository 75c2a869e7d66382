import pytest

from greenroom import cli
from tests.imitation.homing import record_words
from tests.running import train

ROBOT = "robot=so101_reach"
TINY = {
    "act": ["policy.options={dim_model:16,dim_feedforward:16,chunk_size:30,n_action_steps:20}"],
    "diffusion": [
        "policy.options={down_dims:[8],horizon:32,n_action_steps:30,num_inference_steps:2}",
        "policy.options.noise_scheduler_type=DDPM",  # draws noise at every step
        "policy.options.scheduler_warmup_steps=2",
    ],
}


@pytest.fixture(scope="session")
def reaches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded") / "reaches"
    words = record_words(ROBOT, "expert=so101_reach", "episodes=4", f"output={folder}")
    assert cli.run(words) == 0
    return folder


@pytest.fixture(scope="session")
def clones(tmp_path_factory, reaches):
    """A short run of BC for each type of policy."""
    folder = tmp_path_factory.mktemp("clones")
    words = ["+exp=bc", ROBOT, f"data.paths=[{reaches}]", "total_updates=24", "checkpoint.every=16"]
    words += ["learner={batch_size:8,lr:1e-2,validation_steps:8}", "replay.updates_per_round=8"]
    for name, sizes in TINY.items():
        train(folder / name, *words, f"policy={name}", *sizes, "eval={episodes:4,block_size:2}")
    return folder


@pytest.fixture(scope="session")
def filmed(tmp_path_factory):
    """The words for a robot with cameras, and for a few demonstrations on it."""
    folder, robot = tmp_path_factory.mktemp("recorded") / "lifts", "robot=so101_lift_camera"
    words = record_words(robot, "expert=so101_lift", "episodes=2", f"output={folder}")
    assert cli.run([*words, "tasks.train=[{id:Lift the cube}]"]) == 0
    return robot, f"data.paths=[{folder}]"
