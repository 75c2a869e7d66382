import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import greenroom
from greenroom.checkpoints.format import Checkpoint
from greenroom.checkpoints.loading import Origin, load_saved_policy
from greenroom.checkpoints.run_state import RunState, read_state, state_files
from greenroom.coordinator.callbacks import CallbackList
from greenroom.run.request import new_config
from learner.plan import LearnerState
from robots.errors import InputError, RunError
from tests.run.own_callbacks import Holder, Tally
from tests.running import metrics, summary, train

OWN = "tests.run.own_callbacks"
RUN = [
    "+exp=cartpole",
    "rollout={envs: 4, shard_size: 2, steps: 8}",
    "learner={epochs: 1, minibatch_size: 32, schedule: adaptive}",
    "total_steps=320",
    "checkpoint={every: 96, keep: 9}",
    "eval={every: 64, episodes: 2}",
]


def tally(settings=""):
    return f"callbacks=[{{_target_: {OWN}.Tally{settings}}}]"


def logged(run_dir, name):
    key = f"callbacks/{name}"
    return [(row["step"], row[key]) for row in metrics(run_dir, key)]


def outcome(run_dir):
    told = [logged(run_dir, name) for name in ("round", "step_sum", "evaluation", "checkpoint")]
    return told, [summary(run_dir).get(key) for key in ("steps", "weights_sha256", "stopped_by")]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("whole")
    train(run_dir, *RUN, tally())
    return run_dir


def test_a_callback_hears_of_every_event_logs_and_changes_no_weight(whole, tmp_path):
    assert logged(whole, "round") == [(32 * n, n) for n in range(1, 11)]
    assert logged(whole, "evaluation") == [(64 * n, n) for n in range(1, 6)]
    assert logged(whole, "checkpoint") == [(96, 1), (192, 2), (288, 3), (320, 4)]
    for own, name in (("kl", "learner/kl"), ("score", "eval/return_mean")):
        assert logged(whole, own) == [(row["step"], row[name]) for row in metrics(whole, name)]
    assert train(tmp_path, *RUN)["weights_sha256"] == summary(whole)["weights_sha256"]


@pytest.mark.parametrize(
    "event, step", [("round", 64), ("round", 256), ("evaluation", 192), ("checkpoint", 192)]
)
def test_an_error_names_the_callback_and_a_resume_counts_each_event_once(
    event, step, whole, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch, pytest.raises(RunError) as raised:
        patch.setattr(Tally, "fails_at", (event, step))
        train(tmp_path, *RUN, tally())
    assert f"Tally, in on_{event} at step {step}: ZeroDivisionError: the gear" in str(raised.value)
    assert "own_callbacks.py" in raised.value.__notes__[0]
    greenroom.train([f"resume={tmp_path}"])
    assert outcome(tmp_path) == outcome(whole)


@pytest.mark.parametrize("event, step", [("round", 160), ("evaluation", 128), ("checkpoint", 96)])
def test_a_stop_makes_that_steps_policy_the_result_and_holds_in_a_resume(event, step, tmp_path):
    result = train(tmp_path, *RUN, tally(f", stop_in: {event}, stop_at: {step}"))
    assert (result["status"], result["steps"]) == ("success", step)
    assert result["stopped_by"] == {"callback": f"{OWN}.Tally", "step": step, "reason": "Enough."}
    saved = load_saved_policy(tmp_path)
    assert (saved.step, saved.snapshot.sha256()) == (step, result["weights_sha256"])
    assert metrics(tmp_path, "eval/return_mean")[-1]["step"] == step
    assert max(row["step"] for row in metrics(tmp_path)) == step
    before = outcome(tmp_path)
    greenroom.train([f"resume={tmp_path}"])
    assert outcome(tmp_path) == before


def test_a_stopped_run_goes_on_with_other_settings_and_its_state(whole, tmp_path):
    stopped = train(tmp_path, *RUN, tally(", stop_in: round, stop_at: 160"), "eval.target=501")
    assert stopped["status"] == "failed"
    result = greenroom.train([f"resume={tmp_path}", "callbacks.0.stop_at=0"])
    assert "stopped_by" not in result
    assert result["weights_sha256"] == summary(whole)["weights_sha256"]
    assert logged(tmp_path, "step_sum") == logged(whole, "step_sum")


def test_a_resume_can_drop_a_callback_that_is_gone_and_add_a_new_one(whole, tmp_path):
    run_dir = shutil.copytree(whole, tmp_path / "run")
    config = run_dir / "config.yaml"
    config.write_text(config.read_text().replace(OWN, "no_such_module"))
    greenroom.train([f"resume={run_dir}", "total_steps=352", "callbacks=[]"])
    greenroom.train([f"resume={run_dir}", "total_steps=384", tally()])
    assert logged(run_dir, "round")[-2:] == [(320, 10), (384, 1)]


@pytest.mark.parametrize(
    "given, message",
    [
        ("Tally", r"callbacks=Tally: a list like \[\{_target_"),
        ("[{stop_at: 1}]", "a list like"),
        ("[{_target_: nowhere.Tally}]", "nowhere.Tally cannot be imported"),
        (
            "[{_target_: argparse.Namespace}]",
            "callbacks.0: .* subclass of greenroom.callbacks.Call",
        ),
        (f"[{{_target_: {OWN}.Tally, stop_a: 1}}]", "Did you mean callbacks.0.stop_at"),
        (f"[{{_target_: {OWN}.Tally, stop_at: soon}}]", "callbacks.0.stop_at=soon"),
        (f"[{{_target_: {OWN}.Unsaveable}}]", "callbacks.0.kind must be given"),
        (f"[{{_target_: {OWN}.Misnamed}}]", r"on_round_end, which nothing calls.*on_round\?"),
        (f"[{{_target_: {OWN}.Short}}]", r"on_round must take \(self, run, metrics\)"),
        (f"[{{_target_: {OWN}.Forgetful}}]", "both state_dict and load_state_dict"),
    ],
)
def test_a_bad_callback_is_refused_before_anything_is_written(given, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", *RUN, f"callbacks={given}")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "given, message",
    [
        ("Unsaveable, kind: deque", r"in state_dict: .*\['held'\]\[0\] is of the type deque"),
        ("Unsaveable, kind: key", "has the key 1, and only strings"),
        ("Unsaveable, kind: array", "numpy arrays of numbers"),
        ("Unsaveable, kind: other", "in its constructor: KeyError"),
        ("Wordy", "one number, and mood is 'fine'"),
    ],
)
def test_what_cannot_be_saved_or_logged_ends_the_run_at_once(given, message, tmp_path):
    with pytest.raises(RunError, match=message):
        train(tmp_path, *RUN, f"callbacks=[{{_target_: {OWN}.{given}}}]")
    assert summary(tmp_path)["steps"] <= 32


STATES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | arrays.arrays(st.sampled_from("?Blfd"), arrays.array_shapes(min_dims=0, min_side=0)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@pytest.fixture(scope="module")
def holders(whole):
    config = new_config([f"callbacks=[{{_target_: {OWN}.Holder}}, {{_target_: {OWN}.Holder}}]"])
    state = RunState(1, LearnerState(load_saved_policy(whole).snapshot, {}))
    return CallbackList(config, Origin("", {}), None), state


@given(STATES, STATES)
def test_a_checkpoint_gives_each_callback_its_own_state_back(
    holders, tmp_path_factory, first, second
):
    callbacks, state = holders
    one, other = callbacks._callbacks.values()
    assert type(one) is type(other) is Holder
    one.state, other.state = first, second
    files = state_files(replace(state, callbacks=callbacks.state()), Origin("", {}), {})
    checkpoint = Checkpoint.write(tmp_path_factory.mktemp("state") / "step_1", 1, files)
    one.state = other.state = "lost"
    callbacks.restore(read_state(checkpoint, {}).callbacks)
    with np.printoptions(floatmode="unique"):  # the text tells types, shapes and NaNs
        assert repr([one.state, other.state]) == repr([first, second])
