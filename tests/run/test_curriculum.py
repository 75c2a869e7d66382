import json
import math

import pytest

import greenroom
from greenroom.commands import eval as eval_command
from robots.curriculum import TrainingState, ramp, threshold
from robots.errors import InputError
from tests.gauges import TINY
from tests.mjcf.building import SMALL_WALK
from tests.running import QUIET, kill_tree, launch, metrics, started, summary, train, wait_for

FASTER = (
    "robot.curriculum.speed={setting:commands.velocity.scale,term:threshold,start:0.1,end:0.5,"
    "by:0.02,metric:velocity_error,below:0.35,every:128}"
)
STRICTER = "robot.curriculum.tilt={setting:rewards.tilt.weight,term:ramp,start:0,end:-9,steps:1280}"
RUN = [*SMALL_WALK, FASTER, STRICTER, "total_steps=3200", "checkpoint.every=320"]


def halving(now, floor: float):
    return max(now.value / 2, floor)


@pytest.fixture(scope="module")
def inline(tmp_path_factory):
    train(run_dir := tmp_path_factory.mktemp("inline"), *RUN)
    return run_dir


def values(run_dir, name):
    return [row[f"curriculum/{name}"] for row in metrics(run_dir, f"curriculum/{name}")]


def test_the_robots_follow_the_curriculum(inline):
    rounds, speeds = metrics(inline, "curriculum/tilt"), values(inline, "speed")
    assert speeds == sorted(speeds) and speeds[0] == 0.1 and 5 < len(set(speeds)) < 25
    assert (rounds[0]["curriculum/tilt"], rounds[-1]["curriculum/tilt"]) == (0, -9)
    assert rounds[0]["train/metrics/reward/tilt"] == 0 > rounds[-1]["train/metrics/reward/tilt"]
    assert rounds[0]["train/metrics/command_speed"] < 0.12


def test_evaluation_keeps_the_robots_own_settings(inline, capsys):
    final = summary(inline)["eval"]
    eval_command.main([f"checkpoint={inline}", "robot.curriculum=null"])
    assert json.loads(capsys.readouterr().out)["metrics"] == final["metrics"]


@pytest.mark.slow
def test_the_same_weights_inline_on_two_actors_and_across_a_kill(inline, tmp_path):
    words = [*RUN, *QUIET, "actors.count=2"]
    assert launch(*words, "run_dir=whole", cwd=tmp_path).returncode == 0
    with started(*words, "run_dir=killed", cwd=tmp_path) as process:
        wait_for(lambda: len(metrics(tmp_path / "killed")) >= 18, process)
        kill_tree(process.pid)
    assert launch("resume=killed", cwd=tmp_path).returncode == 0
    assert 0 < summary(tmp_path / "killed")["resumed_from_step"] < 3200
    for run_dir in (tmp_path / "whole", tmp_path / "killed"):
        assert summary(run_dir)["weights_sha256"] == summary(inline)["weights_sha256"]
        assert values(run_dir, "speed") == values(inline, "speed")


def test_a_gymnasium_tasks_attribute_follows_it_through_a_resume(tmp_path):
    words = ["robot=gym", "robot.id=Pendulum-v1", *TINY, "eval=none", "learner.schedule=constant"]
    fixed = train(tmp_path / "fixed", *words, "total_steps=256")
    words.append("robot.curriculum.gravity={setting:g,term:ramp,start:1,end:10,steps:200}")
    whole = train(tmp_path / "whole", *words, "total_steps=256")
    train(tmp_path / "parts", *words, "total_steps=128")
    parts = greenroom.train([f"resume={tmp_path}/parts", "total_steps=256"])
    assert parts["weights_sha256"] == whole["weights_sha256"] != fixed["weights_sha256"]


def test_a_users_own_term(tmp_path):
    own = f"{{setting:events.push.speed,term:{__name__}.halving,start:1,floor:0.2}}"
    train(tmp_path, *SMALL_WALK, f"robot.curriculum.push={own}", "total_steps=384", "eval=none")
    assert sorted(set(values(tmp_path, "push"))) == [0.2, 0.25, 0.5, 1]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("speed.setting=commands.velocity.scal", "Did you mean commands.velocity.scale"),
        ("speed.metric=velocity_eror", "velocity_error"),
        ("speed.above=1", "give one of above and below"),
        ("speed.start=-1", "robot.commands.velocity.scale=-1"),
        ("speed.end=-1", "robot.commands.velocity.scale=-1"),
        ("tilt.term=rmap", "Did you mean ramp"),
        ("tilt.setting=commands.velocity.scale", "both set commands.velocity.scale"),
    ],
)
def test_a_wrong_entry_is_refused_before_the_run(word, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", *RUN, f"robot.curriculum.{word}")
    assert not (tmp_path / "run").exists()


def test_ramp_and_threshold():
    ramped = [ramp(TrainingState(step, 0, 1), 3, steps=10, after=10) for step in (0, 15, 99)]
    assert ramped == [1, 2, 3]

    def after(value, mean):
        now = TrainingState(0, value, 1)
        now.metrics["train/success_rate"] = mean
        return threshold(now, end=0, by=0.4, metric="success_rate", above=0.8)

    assert [after(1, 0.9), after(0.2, 0.9), after(1, 0.8), after(1, math.nan)] == [0.6, 0, 1, 1]
