from dataclasses import replace

import numpy as np
import pytest
import torch

from learner.idle_cores import IdleCores
from robots.errors import InputError, RunError
from robots.spec import STATE
from tests.learner.bench import MINIBATCH, SMALL, Bench
from tests.running import metrics, train
from tests.tasks import gym_words


@torch.no_grad()
def value(bench, count):
    ppo = bench.algorithm
    return ppo._values({STATE: torch.tensor([[count]])}).item() * ppo.critic.scale


@pytest.mark.parametrize("normalise", [True, False])
def test_the_value_of_1_a_step_at_discount_09_nears_10_under_a_time_limit(normalise):
    words = ["robot.max_episode_steps=5", "learner.gamma=0.9", "learner.lr=0.01"]
    bench = Bench(
        *gym_words("Counting", blind=True), *words, f"learner.normalise_rewards={normalise}"
    )
    bench.run(60)
    assert value(bench, 0.0) == pytest.approx(10, abs=0.1)


def test_the_value_nears_1_on_the_last_step_of_a_true_ending():
    bench = Bench(*gym_words("Counting", length=5), "learner.gamma=0.9", "learner.lr=0.01")
    bench.run(60)
    assert value(bench, 4.0) == pytest.approx(1, abs=0.05)
    assert value(bench, 0.0) == pytest.approx((1 - 0.9**5) / 0.1, abs=0.05)


@pytest.mark.parametrize(
    "words",
    [
        ["robot=hopper"],
        ["robot=hopper", "policy.activation=relu", "policy.hidden=[16,8,8]"],
        ["robot=hopper", "policy.activation=elu"],
        [
            *gym_words("Matching"),
            "policy.observations=[observation.hint]",
            "learner.critic_observations=[observation.secret]",
        ],
        ["+exp=pixel_reach", "learner.minibatch_size=100"],
        [
            "robot=so101_lift_camera",
            "robot.cameras.wrist.size=[22,41]",
            "policy=cnn",
            "policy.history=2",
            "policy.observations=[observation.images.front,observation.images.wrist]",
        ],
    ],
    ids=["tanh", "relu", "elu", "choices", "pixels", "two cameras with a history"],
)
@pytest.mark.parametrize("overflows", [False, True])
def test_the_kernel_gives_torchs_gradients_and_metrics(words, overflows):
    bench = Bench(*words, "learner.entropy_weight=0.05", "learner.lr=0.003")
    ppo = bench.algorithm
    assert ppo.kernel
    bench.run(2)
    steps, _ = ppo._prepare([bench.collect()])
    steps.log_probs.add_(torch.linspace(-0.5, 0.5, 128))  # so that some ratios are clipped
    steps.log_probs[10:20] -= 200 * overflows
    results = []
    ppo.kernel.load(**vars(steps))
    for kernel in (ppo.kernel, None):
        ppo.kernel, rows = kernel, np.arange(3, 100)
        with torch.no_grad():
            whole = (
                ppo._values(steps.observations),
                ppo._log_probs(steps.observations, steps.actions, np.arange(128)[None]),
            )
        found = ppo._backward(steps, rows[None])
        gradients = [adam.gradient.clone() for adam in (ppo.policy_adam, ppo.critic_adam)]
        results.append([torch.tensor([*found.values()]), *whole, *gradients])
        ppo.policy_adam.discard()
        ppo.critic_adam.discard()
    assert 0 < results[0][0][-1] < 1
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-3)


def test_stale_steps_are_weighted_by_a_capped_ratio_and_a_persons_by_nothing():
    bench = Bench("robot=halfcheetah", "policy.normalise=false", "learner.normalise_rewards=false")
    rollout = bench.collect()
    fresh, _ = bench.algorithm._prepare([rollout])
    shifts = np.zeros_like(rollout.log_probs)
    shifts[0, :2] = np.log([0.25, 10])
    stale, _ = bench.algorithm._prepare([replace(rollout, log_probs=rollout.log_probs - shifts)])
    assert (stale.advantages / fresh.advantages)[:3] == pytest.approx([0.25, 2, 1], rel=1e-3)
    torch.testing.assert_close(stale.log_probs, fresh.log_probs)

    helped, _ = bench.algorithm._prepare([replace(rollout, interventions=shifts != 0)])
    assert (helped.advantages == 0).nonzero().ravel().tolist() == [0, 1]


def test_the_linear_schedule_falls_and_the_adaptive_one_follows_the_kl():
    def rates(*words):
        return [row["learner/lr"] for row in Bench("robot=hopper", *words).run(4)]

    assert rates("learner.lr=1e-3") == pytest.approx([1e-3, 0.75e-3, 0.5e-3, 0.25e-3])
    adaptive = ["learner.schedule=adaptive", "learner.lr=1e-3"]
    assert rates(*adaptive, "learner.target_kl=100")[-1] == pytest.approx(1e-3 * 1.5**3)
    assert rates(*adaptive, "learner.target_kl=1e-9")[-1] == pytest.approx(1e-3 / 1.5**3)


def test_max_kl_holds_the_policy_near_where_the_round_began():
    def kl(*words):
        return Bench("robot=hopper", "learner.lr=0.01", *words).run(1)[0]["learner/kl"]

    assert 0.01 < kl("learner.max_kl=0.01", "learner.epochs=20") < kl("learner.epochs=20") / 2


def test_divergence_is_an_error_and_never_a_snapshot():
    bench = Bench("robot=hopper", "learner.lr=1e30")
    with pytest.raises(RunError, match=r"diverged.*learner\.lr"):
        bench.run(5)


@pytest.mark.slow
def test_pixels_and_state_are_learned_together_while_only_the_critic_sees_the_secret(tmp_path):
    words = ["policy=cnn", "robot.privileged=[secret]", "total_steps=2560", "learner.lr=3e-3"]
    summary = train(tmp_path, *gym_words("Matching"), *SMALL, MINIBATCH, *words, "eval.episodes=30")
    assert metrics(tmp_path)[0]["train/success_rate"] < 0.4
    assert summary["eval"]["success_rate"] == 1

    ppo = Bench(*gym_words("Matching"), "robot.privileged=[secret]").algorithm
    assert ppo.policy.inputs == ("observation.hint", "observation.images.camera")
    assert "observation.secret" in ppo.critic.inputs


def test_a_users_critic_learns_the_values_and_sees_no_dropout_in_its_targets():
    words = ["learner.critic={_target_:examples.extending.network.Network,width:32,dropout:0.02}"]
    bench = Bench(*gym_words("Counting", length=5), "learner.gamma=0.9", "learner.lr=0.01", *words)
    ppo, modes = bench.algorithm, set()
    body = ppo.critic.encoder.core.body
    body.register_forward_hook(lambda *_: modes.add((body.training, torch.is_grad_enabled())))
    before, frozen = body.first.weight.clone(), body.blocks[0].eval()
    bench.run(40)
    assert modes == {(True, True), (False, False)} and not torch.equal(body.first.weight, before)
    assert not frozen.training
    ppo.eval()
    assert [value(bench, 0.0), value(bench, 4.0)] == pytest.approx([4.095, 1], abs=0.15)


def test_a_users_critic_may_be_recurrent_under_a_policy_that_is_not():
    words = ["learner.critic._target_=tests.policies.bodies.Lstm", "rollout.steps=15"]
    bench = Bench(*gym_words("Counting", length=3, blind=True), "learner.lr=0.02", *words)
    assert bench.run(30)[-1]["learner/explained_variance"] > 0.9


@pytest.mark.parametrize(
    ("critic", "message"),
    [
        ("{_target_:tests.policies.bodies.Misfit}", r"learner\.critic Misfit fails on inputs"),
        ("{_target_:tests.policies.bodies.Dropping,widht:3}", r"learner\.critic\.width"),
        ("{width:3}", r"learner\.critic has .*names no _target_"),
    ],
)
def test_a_critic_that_cannot_work_is_refused(critic, message):
    with pytest.raises(InputError, match=message):
        Bench("robot=hopper", f"learner.critic={critic}")


def test_idle_cores_change_no_weight(monkeypatch):
    found = set()
    for idle in (0, 1, 3):
        monkeypatch.setattr(IdleCores, "count", lambda _, idle=idle: idle)
        bench = Bench("+exp=pixel_reach", "learner.minibatch_size=128")
        bench.run(2)
        found.add(bench.learner.ready().snapshot.sha256())
    assert len(found) == 1


@pytest.mark.parametrize(
    "words",
    [
        ["robot=hopper", "learner.kernel=false"],
        ["+exp=cartpole", "policy=gru"],
        ["robot=hopper", "learner=sac", "learner.kernel=false", "learner.critic_norm=batch"],
        ["+exp=pixel_reach_sac", "learner.iql=true"],
    ],
    ids=["ppo", "recurrent ppo", "sac", "iql from pixels"],
)
def test_mixed_precision_has_nearly_the_losses_of_float32(words, monkeypatch, tmp_path):
    monkeypatch.setattr("learner.precision.has_bfloat16", lambda _: True)
    if is_sac := "sac" in "".join(words):
        words = [*words, "replay.tables.transitions.min_steps=64", "replay.updates_per_round=2"]
    words = [*words, *SMALL, *[MINIBATCH] * (not is_sac), "total_steps=128", "eval=none"]
    name, losses = "learner/critic_loss" if is_sac else "learner/value_loss", []
    for precision in ("float32", "bfloat16"):
        train(tmp_path / precision, *words, f"learner.precision={precision}")
        losses.append(metrics(tmp_path / precision, name)[-1][name])
    assert 0 < abs(losses[1] / losses[0] - 1) < 0.05
