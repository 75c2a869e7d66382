import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import greenroom
from greenroom import cli
from greenroom.planning.inputs import load_data
from greenroom.run.request import new_config
from policies.network import NetworkPolicy
from replay.table import Draw
from robots.demonstrated_task import DemonstratedTask, SketchLayout
from robots.spec import STATE, Feature, RobotSpec
from robots.task_feature import TASK
from tests.imitation.homing import EXPERT, GOAL, ROBOT, ROUNDS, record_words
from tests.running import QUIET, metrics, summary, train

HIDDEN = [*ROBOT, "robot.privileged=[goal]"]
SAMPLER = "_target_:robots.task_sampler.TaskRanges,ranges:{goal:[[-1,-1],[1,1]]}"
TASKS = f"tasks.sampler={{{SAMPLER},train:30,test:5}}"
LEARNERS = {
    "bc": ["learner=bc", "total_updates=40", "checkpoint.every=20", "learner.batch_size=64"],
    "dagger": ["learner=dagger", EXPERT, *ROUNDS, "total_steps=256", "replay.updates_per_round=3"],
    "adversarial": [
        "learner=adversarial_ppo",
        "learner.minibatch_size=32",
        *ROUNDS,
        "total_steps=256",
    ],
}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks") / "shown"
    assert cli.run(record_words(*HIDDEN, EXPERT, TASKS, "episodes=4", f"output={folder}")) == 0
    return folder


@pytest.fixture(scope="module")
def few_shot(recorded):
    network = "policy={hidden:[32],context_hidden:[32],activation:relu}"
    shown = ["tasks.condition=demonstrations", f"data.paths=[{recorded}]"]
    return [*HIDDEN, TASKS, *shown, network, "eval={every:null,episodes:40,block_size:40}"]


@pytest.fixture(scope="module")
def clone(few_shot, tmp_path_factory):
    folder = tmp_path_factory.mktemp("few_shot") / "run"
    train(
        folder,
        *few_shot,
        *LEARNERS["bc"],
        "total_updates=500",
        "learner.lr=1e-2",
        "checkpoint.every=null",
    )
    return folder


def evaluated(capsys, run_dir, *words):
    capsys.readouterr()
    assert cli.run(["eval", f"checkpoint={run_dir}", *words]) == 0
    return json.loads(capsys.readouterr().out)


names = st.text("abc./0", min_size=1, max_size=6)
counts = st.integers(1, 4)


@given(counts, counts, st.dictionaries(names, counts, min_size=1, max_size=3))
def test_a_layout_is_read_back_from_its_stored_feature(shots, keyframes, sizes):
    layout = SketchLayout(shots, keyframes, sizes)
    found = SketchLayout.of(Feature.from_json(json.loads(json.dumps(layout.feature.to_json()))))
    assert found == layout
    assert list(found.sizes) == list(sizes)


def test_the_context_ignores_the_order_of_demonstrations_and_empty_slots():
    feature = SketchLayout(3, 1, {STATE: 2}).feature
    spec = RobotSpec("point", {STATE: Feature((2,)), TASK: feature}, Feature((1,)))
    encode = NetworkPolicy(spec).encoder.context
    one, two, none = [1.0, 0.3, -2.0], [1.0, 1.5, 0.1], [0.0, 7.0, 7.0]
    contexts = encode(torch.tensor([one + two + none, two + none + one, one + none + none]))
    assert torch.allclose(contexts[0], contexts[1], atol=1e-6)
    assert not torch.allclose(contexts[0], contexts[2], atol=1e-2)


@pytest.mark.parametrize(("shots", "wanted"), [(None, {1, 2, 3}), (2, {2})])
def test_an_episode_is_shown_distinct_demonstrations(shots, wanted):
    task = DemonstratedTask("a", sketches=np.array([[1.0], [2.0], [3.0]]), shots=shots)
    feature = SketchLayout(4, 1, {STATE: 1}).feature
    slots = task.shown(feature, 50, np.random.default_rng(0)).reshape(50, 4, 2)
    assert set(slots[..., 0].sum(1).tolist()) == wanted
    assert all(len(set(row[:, 1].tolist()) - {0}) == row[:, 0].sum() for row in slots)


def test_no_step_is_shown_its_own_episode_a_hidden_goal_or_a_test_task(few_shot):
    config = new_config([*few_shot, *LEARNERS["bc"]])
    data = load_data(config, None)
    steps = data.train.gather(data.train.ids, Draw())
    assert {data.tasks[n].id for n in steps.tasks} == {task.id for task in config.tasks.train}
    layout = SketchLayout.of(data.spec.observations[TASK])
    assert list(layout.sizes) == [STATE, "action"] and GOAL in data.features

    episode = data.train.episode(0)
    own = layout.sketch(episode.observations | {"action": episode.actions})
    slots = episode.observations[TASK].reshape(-1, 1 + len(own))
    shown = {tuple(slot[1:]) for slot in slots if slot[0]}
    others = set(map(tuple, data.summary.demonstrated[episode.task.id].sketches)) - {tuple(own)}
    assert shown == others and len(others) == 3


@pytest.mark.slow
def test_unseen_tasks_are_solved_with_their_own_demonstrations_only(clone, capsys):
    score = summary(clone)["eval"]
    assert sorted(score["tasks"]) == [f"test_{n}" for n in range(5)]
    assert list(score["shots"]) == ["1", "2", "3", "4"]
    assert all(part["success_rate"] >= 0.8 for part in score["shots"].values())
    assert metrics(clone, "eval/shots/3/success_rate")
    assert evaluated(capsys, clone)["returns"] == score["returns"]
    assert list(evaluated(capsys, clone, "tasks.shots=2")["shots"]) == ["1", "2"]
    assert evaluated(capsys, clone, "mismatched=true")["success_rate"] <= 0.2


@pytest.mark.slow
def test_a_users_new_demonstrations_are_enough(clone, tmp_path, capsys):
    task, folder = "[{id:mine,params:{goal:[0.5,-0.4]}}]", tmp_path / "mine"
    recording = record_words(*HIDDEN, EXPERT, f"tasks.train={task}", "episodes=2", "seed=9")
    assert cli.run([*recording, f"output={folder}"]) == 0

    score = evaluated(capsys, clone, f"data.paths=[{folder}]")
    assert (list(score["tasks"]), list(score["shots"])) == (["mine"], ["1", "2"])
    assert score["success_rate"] >= 0.9
    elsewhere = "tasks.test=[{id:other,params:{goal:[-0.5,0.4]}}]"
    assert evaluated(capsys, clone, f"data.paths=[{folder}]", elsewhere)["success_rate"] == 0

    policy, position = greenroom.load_policy(clone), np.zeros(2)
    mine = policy.demonstrated(folder)
    for _ in range(8):
        position += 0.5 * policy.act(position, mine)
    assert position == pytest.approx([0.5, -0.4], abs=0.15)
    assert cli.run(["export", f"checkpoint={clone}", f"output={tmp_path / 'few.onnx'}"]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("learner", LEARNERS)
def test_each_learner_trains_the_encoder_and_resumes_exactly(learner, few_shot, tmp_path):
    saving = "checkpoint={every:128,keep:9}"
    whole = train(tmp_path / "run", *few_shot, saving, *LEARNERS[learner])
    first = min((tmp_path / "run/checkpoints").glob("step_*"))
    before, after = (greenroom.load_policy(p).to_torch() for p in (first, tmp_path / "run"))
    assert not torch.equal(*(p.encoder.context.layers[0].weight for p in (before, after)))
    assert greenroom.train([f"resume={first}"])["weights_sha256"] == whole["weights_sha256"]


@pytest.mark.slow
def test_a_clone_goes_on_adversarially(clone, tmp_path):
    given = [*HIDDEN, TASKS, *LEARNERS["adversarial"], "eval={episodes:20,block_size:20}"]
    assert train(tmp_path / "run", *given, f"init_from={clone}")["eval"]["success_rate"] >= 0.8


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["tasks.sampler.train=1"], "2 tasks or more"),
        (["tasks.sampler.test=0"], "unseen tasks"),
        (["tasks.sampler.train=31"], "'train_30' has 0 demonstration(s) and needs 2"),
        (["tasks.shots=5"], "'test_0' has 4 demonstration(s) and needs 5"),
        (["tasks.sampler.seed=1"], "its demonstrations were recorded with"),
        (["tasks={sampler:null,train:[{id:a},{id:b}],test:[{id:b}]}"], "is the training task 'b'"),
        (["eval.episodes=19"], "cannot cover 20 tasks"),
        (["robot.id=Pendulum-v1", "robot.privileged=[]"], "has the shape [2]"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(more, cause, few_shot, tmp_path, capsys):
    place = [*QUIET, "cluster=inline", f"run_dir={tmp_path / 'run'}"]
    assert cli.run([*place, *few_shot, *LEARNERS["bc"], *more]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
