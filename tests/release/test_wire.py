"""Messages built by hand, as clients of the release send them, against a live run."""

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from tests.release import readings
from tests.release.peers import TALLY, Client, introduction, listening, upload
from tests.release.readings import assert_holds, command, copied, released
from tests.running import QUIET, metrics, summary


def test_a_plugrl_client_feeds_a_run_until_it_is_told_to_stop(tmp_path):
    words = ["+exp=link_pendulum", "rollout={envs:2,shard_size:2,steps:4}", "total_steps=16"]
    words += [
        "learner.minibatch_size=8",
        "eval.episodes=0",
        "cluster=inline",
        "run_dir=run",
        *QUIET,
    ]
    rows = {"env_indices": np.arange(2), "step_ids": np.zeros(2, np.int64)}

    def seen(count):
        return {"images": {}, "states": {"obs": np.ones((count, 3), "f4")}, "text": [""] * count}

    with listening(*words, cwd=tmp_path) as (run, port), Client(port) as client:
        assert_holds(client.metadata, {"protocol_version": 1, "action_horizon": 1, "action_dim": 1})
        assert {"reuse-feedback-obs", "greenroom-robot"} <= set(client.metadata["features"])
        (field,) = client.metadata["observation_fields"]
        assert (field["group"], field["shape"]) == ("states", [3]) and "obs" in field["names"]
        assert np.dtype(field["dtype"]) == np.float32

        with pytest.raises(ConnectionClosed) as closed:
            for step in range(100_000):
                if step % 2:  # each episode has two steps
                    client.send("infer", **rows, data=seen(0), reuse=np.ones(2, bool))
                else:
                    client.send("infer", **rows, data=seen(2))
                answer = client.receive("action")["data"]
                assert list(answer["env_ids"]) == [0, 1] and answer["action"].shape == (1, 2, 1)
                flags = {"terminated": np.full(2, step % 2 == 1), "truncated": np.zeros(2, bool)}
                outcome = {"obs": seen(2), "rewards": np.full(2, 1.5, "f4"), "info": {}, **flags}
                client.send("feedback", **rows, data=outcome)
        assert (closed.value.rcvd.code, closed.value.rcvd.reason) == (1001, "plugrl-server-stop")
        assert run.wait(240) == 0
    assert summary(tmp_path / "run")["steps"] >= 16
    returns = metrics(tmp_path / "run", "train/return_mean")
    assert {row["train/return_mean"] for row in returns} == {3.0}


@pytest.mark.slow
def test_a_released_robot_drives_and_finishes_a_released_run(tmp_path):
    run_dir = copied("runs/real", tmp_path)
    with listening(f"resume={run_dir}", readings.OWN_LEDGER, cwd=tmp_path) as (run, port):
        with Client(port) as client:
            welcome = client.use_robot_feature("describe")
        assert_holds(welcome, released("messages")["welcome"])
        # The release builds a `Feature(**fields)` from each of these.
        sent, known = welcome["card"]["spec"], released("messages")["welcome"]["card"]["spec"]
        assert sent["action"].keys() == known["action"].keys()
        for key, feature in sent["observations"].items():
            assert feature.keys() == known["observations"][key].keys()
        command("check", f"link.address=127.0.0.1:{port}")

        with Client(port) as client:
            client.use_robot_feature("control", **introduction("evaluate"))
            client.send("heartbeat", tally=TALLY)
            client.receive("heartbeat")
            orders, answer = client.first_step()
        # The release builds `Orders(**fields)`, `Task(**fields)` and `Answer(**fields)`.
        assert orders == released("messages")["orders"]
        assert answer.keys() == released("messages")["action"].keys()
        assert_holds(answer, released("messages")["action"], 1e-4)

        name, reply = upload(port)
        assert reply["id"] == name
        assert run.wait(240) == 0

    # Its evaluation is on the twin that `eval.robot` named in the release.
    assert_holds(readings.ending(run_dir), released("endings")["real"], 2e-3)
    kept = readings.journal(run_dir / "robot_episodes/collect")
    earlier = released("journals")["runs/real/robot_episodes/collect"]
    assert {episode["id"] for episode in kept} == {name, *(episode["id"] for episode in earlier)}
    counted = {"robot/freezes": 3, "robot/late_step_share": 0.05, "robot/intervention_rate": 0.25}
    assert_holds(metrics(run_dir, "robot/freezes")[-1], counted, 1e-9)
