import numpy as np
import pytest

from actors.shard import ShardPlan
from actors.simulation import SimulationActor
from robots.errors import TaskError
from robots.recipe import Recipe
from robots.spec import STATE
from robots.task import DEFAULT_TASK
from tests.snapshots import untrained_snapshot
from tests.tasks import gym_robot


def collect(robot, rounds=1, steps=8, moves=False, reset_on_error=False, **policy):
    """Reports and rollouts of shard 1. With `moves`, each comes from a new actor."""
    plan = ShardPlan(robot, (DEFAULT_TASK,), 0, 3, steps, reset_on_error)
    actor, snapshot, results = SimulationActor(plan), untrained_snapshot(robot, **policy), []
    for _ in range(rounds):
        actor = SimulationActor(plan) if moves else actor
        results.append(actor.collect(1, results[-1][0].state if results else None, snapshot, [1]))
    return results


def test_every_row_is_a_real_step_and_final_observations_are_the_true_ones():
    ((report, rollout),) = collect(gym_robot("Counting", length=3))
    assert rollout.observations[STATE][:, 0, 0].tolist() == [0, 1, 2, 0, 1, 2, 0, 1, 2]
    assert rollout.terminated[:, 0].tolist() == [0, 0, 1, 0, 0, 1, 0, 0]
    assert rollout.final_observations[STATE].ravel().tolist() == [3] * 6
    assert (rollout.rewards == 1).all()
    assert {(outcome.total_reward, outcome.length) for outcome in report.outcomes} == {(3, 3)}


def test_a_task_with_no_time_limit_is_cut_at_1000_steps():
    ((report, rollout),) = collect(gym_robot("Counting"), steps=1001)
    assert [outcome.length for outcome in report.outcomes] == [1000] * 3
    assert rollout.truncated[999].all() and not rollout.terminated.any()


@pytest.mark.parametrize(
    ("robot", "policy"),
    [
        (Recipe("robots.gym.GymRobot", {"id": "CartPole-v1"}), {}),
        (Recipe("robots.gym.GymRobot", {"id": "Hopper-v5"}), {}),
        (Recipe("robots.locomotion.Hopper"), {}),
        (Recipe("robots.so101.reach.Reach"), {"history": 2, "chunk": 4}),
    ],
    ids=["CartPole-v1", "Hopper-v5", "batched hopper", "twin with chunks"],
)
def test_a_shard_goes_on_mid_episode_on_any_actor_to_the_byte(robot, policy):
    stayed, moved = (collect(robot, 6, 13, moves, **policy) for moves in (False, True))
    assert any(report.outcomes for report, _ in stayed)
    for (report, rollout), (other_report, other) in zip(stayed, moved, strict=True):
        assert other_report.restored and other_report.outcomes == report.outcomes
        np.testing.assert_equal(vars(rollout), vars(other))


def test_a_task_that_cannot_be_played_again_starts_new_episodes_and_says_so():
    report, _ = collect(gym_robot("Unrepeatable", length=12), rounds=2, moves=True)[1]
    assert not report.restored
    assert report.outcomes == []  # the first episodes would have ended by now


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("reward", "shard 1: step 3: environment 0: reward is NaN"),
        ("observation", r"step 3: environment 0: observation.state\[0\] is NaN"),
        ("raise", "step 3: the task's step raised ZeroDivisionError: the gearbox jammed"),
    ],
)
def test_a_fault_is_named_or_on_request_left_out(fault, message):
    robot = gym_robot("Counting", fault=fault)
    with pytest.raises(TaskError, match=message):
        collect(robot)

    ((report, rollout),) = collect(robot, steps=6, reset_on_error=True)
    assert rollout.observations[STATE][:-1].ravel().tolist() == [0, 1] * 6
    assert rollout.truncated.ravel().tolist() == [False, True] * 6
    assert rollout.final_observations[STATE].ravel().tolist() == [2] * 6
    assert (report.steps, report.outcomes) == (12, [])
