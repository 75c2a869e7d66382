"""What an arm saw is shown again to the same policy in each other place where one can run."""

import numpy as np
import pytest
import torch

import greenroom
from actors.link.wire_layout import WireLayout
from actors.robot.source import LocalSource, RobotPolicy
from evaluators.evaluator import EvaluationPlan, Evaluator
from greenroom.checkpoints.format import Checkpoint
from greenroom.checkpoints.loading import Origin, policy_files
from policies.policy import restore_policy, to_tensors
from policies.residual import with_residual
from robots.recipe import Recipe
from robots.robot import Robot, Step
from robots.spec import MEMORY
from robots.task import DEFAULT_TASK
from tests.hardware.linked import STEPS, Attachment, Run
from tests.hardware.rig import Rig
from tests.link.rig import PlainClient, feedback, infer
from tests.snapshots import untrained_snapshot

SETTINGS = {  # no chunk divides an episode
    "recurrent": {"memory": 8},
    "chunked": {"chunk": 5},
    "chunked with a history": {"chunk": 5, "history": 2},
    "residual": {"chunk": 5, "history": 2},
}


@torch.no_grad()
def lively(name):
    """Its actions depend on all that it reads. Its noise, which link clients get, is nil."""
    policy = restore_policy(
        untrained_snapshot(Recipe("robots.so101.reach.Reach"), **SETTINGS[name])
    )
    policy.trunk[-1].weight *= 10
    if name == "residual":
        policy = with_residual(policy, policy.spec, [8], 1.0)
        policy.trunk[-1].weight.normal_(0, 0.03)
    policy.encoder.normaliser.variance.fill_(400)
    policy.log_std.fill_(-30)
    return policy.snapshot(0)


class Playback(Robot):
    """Shows recorded episodes, one in each row, and notes the actions."""

    time_limit = STEPS

    def __init__(self, size, spec, seen, actions):
        super().__init__(size)
        self.spec, self.seen, self.actions = spec, seen, actions

    def reset(self, rows, seeds, tasks):
        return {key: value[rows, 0] for key, value in self.seen.items()}

    def step(self, actions):
        self.actions.append(actions)
        seen = {key: value[:, len(self.actions) % STEPS] for key, value in self.seen.items()}
        return Step(seen, np.zeros(self.size), *np.zeros((2, self.size), bool), actions)


def in_evaluation(snapshot, seen):
    settings = {"spec": snapshot.spec, "seen": seen, "actions": []}
    plan = EvaluationPlan(Recipe(f"{__name__}.Playback", settings), (DEFAULT_TASK,), 0, 2, 2)
    Evaluator(plan).play(snapshot, range(2))
    return np.swapaxes(settings["actions"], 0, 1)


def through_load_policy(snapshot, seen, folder):
    Checkpoint.write(folder, 0, policy_files(snapshot, Origin("run", {})))
    policy, actions = greenroom.load_policy(folder), np.zeros((2, STEPS, 6))
    for episode, t in np.ndindex(2, STEPS):
        if t == 0:
            policy.reset()
        actions[episode, t] = policy.act({key: value[episode, t] for key, value in seen.items()})
    return actions


def over_the_link(run, seen):
    """One environment plays the episodes in turn, each chunk to its end or the episode's."""
    client, fields = PlainClient(run.actor.address()), WireLayout(run.snapshot.spec).fields
    horizon, actions = client.metadata["action_horizon"], np.zeros((2, STEPS, 6))
    for episode in range(2):
        for t in range(0, STEPS, horizon):
            states = {fields[key].names[0]: v[episode, t][None] for key, v in seen.items()}
            shown = {"images": {}, "states": states, "text": [""]}
            client.send(infer([0], []) | {"data": shown})
            actions[episode, t : t + horizon] = client.receive()["data"]["action"][: STEPS - t, 0]
            client.send(feedback([0], [], obs=shown, truncated=np.array([t + horizon >= STEPS])))
    client.socket.close()
    return actions


def on_the_arm_alone(snapshot, arm):
    rig = Rig(*arm.overrides, f"robot.time_limit={STEPS}", "role=evaluate", "episodes=2")
    rig.period, rig.loop.source = 60, LocalSource(snapshot, "evaluate", 0, DEFAULT_TASK)
    assert rig.run() is None
    return rig.episodes


def on_the_arm_in_a_run(run, arm, folder):
    rig = Attachment(run, arm, folder, "role=evaluate", "episodes=2")
    assert rig.run() is None
    return rig.leave()


@pytest.fixture
def run(request, tmp_path):
    run = Run(tmp_path / "run", lively(request.param))
    yield run
    run.actor.close()


@pytest.mark.parametrize("alone", [True, False], ids=["a checkpoint", "a run"])
@pytest.mark.parametrize("run", SETTINGS, indirect=True)
def test_a_policy_acts_the_same_everywhere(run, alone, arm, tmp_path):
    snapshot = run.snapshot
    played = on_the_arm_alone(snapshot, arm) if alone else on_the_arm_in_a_run(run, arm, tmp_path)
    seen = {k: np.array([e.observations[k] for e in played]) for k in snapshot.spec.observations}
    wanted = np.array([episode.requested_actions for episode in played])
    assert in_evaluation(snapshot, seen) == pytest.approx(wanted, abs=1e-3)
    assert over_the_link(run, seen) == pytest.approx(wanted, abs=1e-3)
    assert through_load_policy(snapshot, seen, tmp_path / "saved") == pytest.approx(
        wanted, abs=1e-3
    )

    # Without its state it acts otherwise, so the agreement is not an empty one.
    flat = {key: value.reshape(2 * STEPS, -1) for key, value in seen.items()}
    afresh = greenroom.load_policy(tmp_path / "saved").act(flat).reshape(wanted.shape)
    assert np.abs(afresh - wanted).max() > 0.1


@pytest.mark.parametrize("run", ["recurrent"], indirect=True)
@torch.no_grad()
def test_a_memory_follows_the_steps_that_a_person_drives(run, arm, tmp_path):
    import tests.hardware.plugins  # noqa: F401

    def script():
        yield from rig.under_way(3)
        rig.operator.teleoperator.device.held = True
        for _ in range(4):
            yield
            rig.source._receive(0.1)  # a real period leaves time for the answer
        rig.operator.teleoperator.device.held = False

    rig = Attachment(run, arm, tmp_path / "disk", "role=collect", "episodes=1", "teleop.type=stick")
    assert rig.run(script()) is None
    (episode,) = rig.leave()
    seen = to_tensors({key: episode.observations[key][:, None] for key in run.snapshot.inputs})
    _, memories = restore_policy(run.snapshot).unroll(seen, torch.zeros(STEPS, 1, dtype=bool))
    assert episode.interventions.sum() >= 3 and not episode.interventions[-1]
    stored = episode.observations[f"extras.{MEMORY}"][-1]
    assert stored == pytest.approx(memories[-2, 0].numpy(), abs=1e-5)


def test_a_frozen_policy_plans_afresh_after_a_person_has_driven():
    snapshot = lively("residual")
    features = snapshot.spec.observations
    seen = {key: np.ones(features[key].shape, "f4") for key in snapshot.inputs}
    policy = RobotPolicy(snapshot)
    first, second, after_a_gap = (policy.answer(step, seen, None).actions for step in (1, 2, 5))
    assert (after_a_gap == first).all() and (second != first).any()
