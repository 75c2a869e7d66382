import json

import numpy as np
import pytest

import greenroom
from greenroom import cli
from greenroom.tracking.charts import overview
from greenroom.tracking.saved_run import SavedRun
from robots.errors import InputError
from robots.spec import STATE
from robots.trials import FEEDBACK, feedback
from tests.imitation.homing import record_words
from tests.meta.bandit import ROBOT, TASKS, Bandit
from tests.running import train

BANDIT = [*ROBOT, *TASKS, "policy=gru", "policy={memory:16,hidden:[32]}", "eval.every=null"]
PPO = ["rollout={envs:32,shard_size:32,steps:12}", "total_steps=15_000"]
PPO += ["learner={minibatch_size:192,sequence_length:6,lr:1e-2}"]
SAC = ["learner=sac", "rollout={envs:8,shard_size:8,steps:12}", "total_steps=4000"]
SAC += ["learner={sequence_length:6,burn_in:6,lr:5e-3,gamma:0.8,critic_hidden:[32]}"]
SAC += ["replay.tables.transitions={min_steps:400,samples_per_insert:24}"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meta") / "run"
    return folder, train(folder, *BANDIT, *PPO)


def test_ppo_guesses_in_a_trials_first_episode_and_knows_in_the_others(trained):
    folder, summary = trained
    assert summary["eval"]["trial"] == [0.5, 1, 1]
    assert list(summary["eval"]["tasks"]) == ["c", "d"]
    (curve,) = (chart for chart in overview(SavedRun.load(folder)) if chart.across == "episode")
    assert curve.lines[0].series.values.tolist() == [0.5, 1, 1]


@pytest.mark.slow
def test_sac_does_too(tmp_path):
    assert train(tmp_path / "run", *BANDIT, *SAC)["eval"]["trial"] == [0.5, 1, 1]


def test_eval_plays_trials_of_any_length(trained, capsys):
    assert cli.run(["eval", f"checkpoint={trained[0]}", "tasks.trial=2"]) == 0
    assert json.loads(capsys.readouterr().out)["trial"] == [0.5, 1]


@pytest.mark.parametrize("side", [-5, 5])
def test_a_loaded_policy_adapts_in_a_loop_of_ones_own(trained, side):
    policy, env = greenroom.load_policy(trained[0]), Bandit()
    told, returns = np.zeros(policy.spec.observations[FEEDBACK].shape), [0, 0]
    for episode in range(2):
        seen, ended = env.reset(options={"side": side})[0], False
        while not ended:
            action = policy.act({STATE: seen, FEEDBACK: told})
            seen, reward, ended, _, _ = env.step(action)
            told = feedback(policy.spec.action, action, reward, ended)
            returns[episode] += reward
    assert returns[1] == 1


@pytest.mark.slow
def test_its_trials_can_be_recorded_and_trained_on_further(trained, tmp_path):
    assert cli.run(record_words(f"checkpoint={trained[0]}", f"output={tmp_path / 'shown'}")) == 0
    words = [*ROBOT, *TASKS[1:], *PPO, f"init_from={trained[0]}", "total_steps=384"]
    summary = train(tmp_path / "run", *words, f"data.paths=[{tmp_path / 'shown'}]")
    assert summary["eval"]["trial"] == [0.5, 1, 1]
    assert summary["data"]["frames"] == 6 * summary["data"]["episodes"]


def test_a_resume_in_the_middle_of_a_trial_gives_the_same_weights(tmp_path):
    short = ["rollout.steps=9", "total_steps=864", "checkpoint={every:288,keep:9}"]
    whole = train(tmp_path / "run", *BANDIT, *PPO, *short)
    resumed = greenroom.train([f"resume={min((tmp_path / 'run/checkpoints').glob('step_*'))}"])
    assert resumed["resumed_from_step"] < resumed["steps"]
    assert resumed["weights_sha256"] == whole["weights_sha256"]


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("tasks.test=[]", "scored on unseen tasks"),
        ("tasks.test=[{id:e,params:{side:1}}]", "'e' is the training task 'b'"),
        ("tasks.trial=0", "tasks.trial"),
        ("link.port=0", "cannot be used with"),
    ],
)
def test_bad_settings_are_refused(word, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        train(tmp_path / "run", *BANDIT, *PPO, word)
