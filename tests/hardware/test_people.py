"""Keys, judges, teleoperators and chunks, on the virtual arm."""

import os

import numpy as np
import pytest

import tests.hardware.plugins  # noqa: F401
from robots.hardware.judges import Verdict
from robots.hardware.keys import Key, Keyboard
from robots.so101.kinematics import HOME, JOINTS, tool_point
from robots.spec import STATE
from tests.hardware.arms import COUNT, SLOW_STEP, wait_until
from tests.hardware.rig import Rig

JUDGES = "robot.judge._target_=robots.hardware.judges"
LEADER_POSE = (-60.0, -20.0, 30.0, 20.0, 40.0, 70.0)


def has_turned(observation):
    return observation[STATE][0] > 12


def pays_for_turning(observation):
    return Verdict(float(observation[STATE][0]))


def with_leader(make_arm, *overrides):
    arm, leader = make_arm(), make_arm("leader", LEADER_POSE)
    leader.cause(*(f"stall {joint}" for joint in JOINTS))  # a hand holds it up
    teleop = [word.replace("robot.", "teleop.", 1) for word in leader.overrides[1:]]
    return arm, leader, Rig(*arm.overrides, "teleop=so101_leader", *teleop, *overrides)


def test_keys_come_from_a_terminal_without_enter_and_its_mode_is_put_back():
    import termios

    ours, theirs = os.openpty()
    before = termios.tcgetattr(theirs)
    with Keyboard(theirs) as keyboard:
        assert keyboard.pressed() == set()
        os.write(ours, b" ")
        assert wait_until(keyboard.pressed) == {Key.STOP}
    assert termios.tcgetattr(theirs) == before


def test_the_operator_starts_judges_and_discards_episodes(arm):
    rig = Rig(*arm.overrides, f"{JUDGES}.OperatorJudge", "wait=true", "episodes=2")

    def script():
        for key in "rsf":
            played = rig.tally.periods
            yield from rig.periods(80)
            assert rig.tally.periods <= played + 1
            assert arm.positions()[-1] == pytest.approx(HOME, abs=1.5)  # within its friction
            rig.press("\n")
            yield from rig.under_way(5)
            rig.press(key)

    assert rig.run(script()) is None
    endings = [(e.success, e.terminated, e.rewards.sum(), e.rewards[-1]) for e in rig.episodes]
    assert endings == [(True, True, 1, 1), (False, True, 0, 0)]


def test_a_users_classifier_ends_the_episode_with_a_reward_of_one(arm):
    judge = (
        f"{JUDGES}.CallableJudge",
        "robot.judge.function=tests.hardware.test_people:has_turned",
    )
    rig = Rig(*arm.overrides, *judge, "episodes=1")
    assert rig.run() is None
    (episode,) = rig.episodes
    assert episode.observations[STATE][-1, 0] <= 12 < episode.final_observation[STATE][0]
    assert episode.success and episode.terminated and episode.rewards.sum() == 1


def test_a_reward_is_that_of_the_observation_its_step_led_to(arm):
    function = "robot.judge.function=tests.hardware.test_people:pays_for_turning"
    camera = "robot.cameras.top={type:counting,width:8,height:6,fps:30}"
    rig = Rig(*arm.overrides, f"{JUDGES}.CallableJudge", function, camera, "episodes=1")
    assert rig.run() is None
    (episode,) = rig.episodes
    assert (episode.rewards[:-1] == episode.observations[STATE][1:, 0]).all()
    frames = episode.observations["observation.images.top"]
    assert frames.shape == (60, 6, 8, 3) and (np.diff(frames[:, 0, 0, 0]) == 1).all()


def test_a_leader_arm_takes_over_smoothly_and_its_steps_are_flagged(make_arm):
    arm, _, rig = with_leader(make_arm, "episodes=1", "robot.time_limit=90")

    def script():
        yield from rig.under_way(10)
        rig.press("t")
        yield from rig.under_way(70)
        assert arm.goals()[-1] == pytest.approx(LEADER_POSE, abs=0.5)
        rig.press("t")

    assert rig.run(script()) is None
    (episode,) = rig.episodes
    flagged = np.flatnonzero(episode.interventions)
    assert flagged.tolist() == list(range(11, 81)) and rig.tally.interventions == 70
    assert episode.requested_actions[flagged[0]] == pytest.approx(LEADER_POSE, abs=0.5)
    assert (np.abs(np.diff(episode.actions[10:82], axis=0)) <= SLOW_STEP + COUNT).all()
    assert set(episode.versions[flagged]) == {-1} and set(episode.versions[81:]) == {7}


def test_recording_needs_no_policy_and_counts_no_interventions(make_arm):
    *_, rig = with_leader(make_arm, "role=record", "episodes=1")
    assert rig.run() is None
    assert rig.episodes[0].actions[-1] == pytest.approx(LEADER_POSE, abs=0.5)
    assert rig.source.asked == rig.tally.interventions == 0


def test_a_stick_moves_the_tool_in_a_straight_line_while_its_button_is_held(arm):
    rig = Rig(*arm.overrides, "teleop.type=stick", "episodes=1")
    rig.source.policy = lambda state: [HOME]
    stick = rig.operator.teleoperator.device

    def script():
        yield from rig.under_way(3)
        stick.held, stick.deflection = True, (0, 1, 0, 2)
        yield from rig.under_way(15)
        stick.success = True

    assert rig.run(script()) is None
    (episode,) = rig.episodes
    reached = episode.actions[-1]
    assert tool_point(reached) - tool_point(HOME) == pytest.approx([0, 0.05, 0], abs=0.006)
    assert reached[5] > HOME[5] + 20 and episode.success and episode.interventions.sum() == 15


@pytest.mark.parametrize("delay", [0, 3])
def test_a_slow_policy_computes_its_next_chunk_while_one_plays(delay, arm):
    rig = Rig(*arm.overrides, "episodes=1")
    turns = np.arange(1, 11)[:, None] * np.eye(6)[0]
    goal = rig.loop.guard
    rig.source.delay = delay
    asked_at = []
    ask = rig.source.ask
    rig.source.ask = lambda *question: (asked_at.append(goal.goal), ask(*question))
    rig.source.policy = lambda state: asked_at[-1] + turns

    assert rig.run() is None
    assert rig.tally.late == delay  # only the first chunk is waited for
    assert rig.episodes[0].actions[:, 0] == pytest.approx(np.arange(1, 61), abs=1e-3)
    assert rig.source.asked == 6 if delay == 0 else rig.source.asked > 6
