import json
from collections import Counter

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

import greenroom
from actors.shard import ShardPlan
from greenroom.checkpoints.loading import load_saved_policy
from greenroom.config.tasks import to_tasks
from greenroom.config.typed import to_config, to_values
from greenroom.run.request import new_config
from policies.export import to_onnx
from robots.episodes import Episodes
from robots.errors import InputError
from robots.robot import Robot
from robots.seeds import derive_seed
from robots.task import Task
from robots.task_feature import TASK, encode_task, id_feature, params_feature, showing_task
from robots.task_sampler import TaskRanges
from tests.continual.posts import PPO, config_of, run
from tests.tasks import gym_robot

RANGES = {"_target_": "robots.task_sampler.TaskRanges", "ranges": {"post": [0, 1]}, "train": 3}
LIST = {"_target_": "robots.task_sampler.TaskList"}
NONE = {"train": [], "test": []}


@given(st.integers(0, 2**40), st.integers(1, 4), st.integers(0, 4))
def test_drawn_tasks_are_distinct_within_their_ranges_and_kept_when_more_are_asked(seed, n, m):
    ranges = {"goal": [[0, 10], [1, 11]]}
    few, more = (TaskRanges(ranges, n + k, m + k, seed=seed).sample() for k in (0, 2))
    assert (few.train, few.test) == (more.train[:n], more.test[:m])
    goals = np.array([task.params["goal"] for task in few.train + few.test])
    assert len(np.unique(goals[:, 0])) == n + m and (np.floor(goals) == [0, 10]).all()


def test_a_samplers_tasks_are_frozen_trained_on_and_scored_apart(tmp_path):
    sampler = (
        f"tasks.sampler={{_target_:{RANGES['_target_']},ranges:{{post:[0,1]}},train:3,test:2}}"
    )
    words = [sampler, "tasks.condition=params", "continual.episodes=0"]
    summary = run(tmp_path / "run", *PPO, *words)
    tasks = config_of(tmp_path / "run")["tasks"]
    assert tasks["sampler"] is None and len(tasks["train"]) == 3
    assert list(summary["eval"]["tasks"]) == ["test_0", "test_1"]
    lines = (tmp_path / "run/episodes.jsonl").read_text().splitlines()
    assert {json.loads(line)["task"] for line in lines} == {"train_0", "train_1", "train_2"}
    resumed = greenroom.train([f"resume={tmp_path / 'run'}", *words])
    assert resumed["eval"] == summary["eval"]


def test_episodes_go_to_the_tasks_by_their_weights():
    listed = [{"id": "a", "weight": 3}, {"id": "b"}]
    tasks = to_tasks(NONE | {"sampler": LIST | {"train": listed}})
    plan = ShardPlan(gym_robot("Counting"), tasks.train, 0, 1, 1, weights=tasks.weights)
    counts = Counter(plan.task_for(derive_seed(0, "task", number)) for number in range(2000))
    assert counts[0] / 2000 == pytest.approx(0.75, abs=0.03) and counts.keys() == {0, 1}


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"sampler": RANGES | {"tets": 1}}, "Did you mean tasks.sampler.test"),
        ({"sampler": RANGES | {"ranges": {"post": [1, 0]}}}, "tasks.sampler.ranges.post"),
        ({"sampler": RANGES | {"ranges": {"post": 3}}}, "tasks.sampler.ranges.post"),
        ({"sampler": RANGES, "train": [{"id": "a"}]}, "both given"),
        ({"sampler": {"train": 3}}, "needs a _target_"),
        ({"sampler": LIST | {"train": [{"id": "a", "weight": 0}]}}, "tasks.weights"),
        ({"condition": "params"}, "has no number"),
        ({"sampler": RANGES, "condition": "id", "id_size": 1}, "the same code"),
        ({"train": [{"id": "a", "params": {"x": 1}}, {"id": "b"}], "condition": "params"}, "lacks"),
    ],
)
def test_bad_tasks_are_refused_by_name(section, message):
    with pytest.raises(InputError, match=message):
        to_tasks(NONE | section)


def test_parameters_are_encoded_by_name_and_an_ids_code_never_changes():
    feature = params_feature(Task("a", {"mass": 2, "goal": [0.5, 1], "model": "a.xml"}))
    assert feature.names == ("params.goal.0", "params.goal.1", "params.mass")
    assert encode_task(feature, Task("b", {"goal": [3, 4], "mass": 5})).tolist() == [3, 4, 5]
    assert encode_task(id_feature(8), Task("first")).tolist() == [-1, -1, 1, 1, -1, -1, -1, 1]


def test_a_robot_that_shows_its_task_is_restored_with_it():
    tasks = [Task("a", {"length": 5}), Task("b", {"length": 7})]
    recipe = showing_task(gym_robot("Counting"), params_feature(tasks[0]))
    played, restored = (Episodes(recipe.build(Robot, 2), tasks) for _ in range(2))
    played.start(np.arange(2), [0, 1], [1, 0])
    played.step(np.zeros((2, 1), np.float32))
    assert restored.set_state(played.get_state())
    seen = restored.step(np.zeros((2, 1), np.float32)).observation
    assert seen[TASK].tolist() == [[7], [5]] and seen["observation.state"].tolist() == [[2], [2]]


def test_an_exported_policy_carries_its_tasks_codes(first):
    saved = load_saved_policy(first)
    model, _ = to_onnx(saved.snapshot, saved.origin.tasks().values())
    session = onnxruntime.InferenceSession(model)
    code = json.loads(session.get_modelmeta().custom_metadata_map["greenroom.tasks"])["left"]
    seen = {"observation.state": np.zeros((1, 1), "f4"), TASK: np.array([code], "f4")}
    assert session.run(None, seen)[0][0] == pytest.approx([-0.5], abs=0.15)


def test_the_experiments_take_either_learner_and_the_command_line_wins():
    ppo = new_config(["+exp=continual_second", "learner.lr=0.5"])
    assert ppo.algorithm.settings["gamma"] == 0.93 and ppo.algorithm.settings["lr"] == 0.5
    bc = new_config(["+exp=continual_second", "learner=bc", "stages.demonstrations.episodes=3"])
    recorded = bc.stages["demonstrations"]
    assert (recorded["episodes"], recorded["tasks"]["train"][0]["id"]) == (3, "second")
    assert bc.offline and to_config(to_values(bc)) == bc
