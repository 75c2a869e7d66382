"""The client: its command, its deadlines and its way back."""

import re
import shlex
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from websockets.sync.server import serve as stock_server

from greenroom_link import LinkError, serve
from greenroom_link.__main__ import main
from greenroom_link.codec import pack, unpack
from robots.gym import GymRobot
from robots.spec import STATE
from tests.link.rig import DEADLINE, Witness, in_thread, start_client, wait_until

GREETING = pack({"message_type": "metadata", "data": {}})


@contextmanager
def mock_server(handler):
    with stock_server(handler, "127.0.0.1", 0, compression=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.socket.getsockname()[1]}"


def test_the_printed_command_serves_a_run_without_torch_or_ray(make_server):
    server = make_server(GymRobot(1, "Pendulum-v1").spec, round_steps=64)
    program, *arguments = shlex.split(server.instructions()[0])
    assert program == "python"
    command = [sys.executable, "-X", "importtime", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as p:
        output = in_thread(p.communicate)
        wait_until(lambda: server.waiting_steps() == 64)
        server.close()
        out, imports = output.result(DEADLINE)
    assert (p.returncode, out) == (0, "The run is over. This client made 64 steps.\n")
    imported = set(re.findall(r"\| +(\w+)", imports))
    assert "msgpack" in imported
    assert not imported & {"torch", "ray", "greenroom", "robots", "stable_baselines3"}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("Pendulum-v1 nowhere", "write HOST:PORT"),
        ("Pendulun-v1 127.0.0.1:1", "Did you mean: `Pendulum`"),
        ("Pendulum-v1 127.0.0.1:1 --envs 0", "not above 0"),
        ('Pendulum-v1 127.0.0.1:1 --kwargs {"h":1}', "unexpected keyword"),
    ],
)
def test_bad_arguments_exit_with_status_2(arguments, complaint, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())
    assert complaint in capsys.readouterr().err


def test_the_wrong_task_is_named_at_once(make_server, capsys):
    assert main(["CartPole-v1", make_server().address()]) == 1
    assert "float32 of shape [1, 4] where floats of shape [1, 3]" in capsys.readouterr().err


def test_a_client_comes_back_to_a_restarted_server_with_a_new_episode(make_server):
    first = make_server(round_steps=3)
    client = start_client(Witness(6), first.address())
    wait_until(lambda: first.waiting_steps() == 3)
    first.close(finished=False)
    second = make_server(link={"port": int(first.address().split(":")[1])}, round_steps=2)
    wait_until(lambda: second.waiting_steps() == 2)
    second.close()
    assert client.result(DEADLINE) == 5
    assert second.take(None).rollouts[0].observations[STATE][0, 0].tolist() == [6, 1, 0]


def test_a_frozen_server_is_given_up_with_growing_pauses(caplog):
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        address = f"127.0.0.1:{frozen.getsockname()[1]}"
        with pytest.raises(LinkError, match="Gave up"):
            serve(Witness(0), address, timeout=0.05, patience=0.7)
    pauses = [float(pause) for pause in re.findall(r"again in about (\S+) s", caplog.text)]
    assert pauses == [0.1, 0.2, 0.4, 0.8][: len(pauses)]


def test_a_server_that_never_acts_is_given_up():
    def never_acts(connection):
        connection.send(GREETING)
        list(connection)

    with mock_server(never_acts) as address, pytest.raises(LinkError, match="no action for"):
        serve(Witness(0), address, timeout=0.9, patience=0.2)


def test_a_text_frame_is_fatal():
    def complains(connection):
        connection.send(GREETING)
        connection.recv()
        connection.send("Traceback")

    with mock_server(complains) as address, pytest.raises(LinkError, match="text frame"):
        serve(Witness(0), address)


@pytest.mark.parametrize(("features", "sent_again"), [([], 4), (["reuse-feedback-obs"], 1)])
def test_an_observation_crosses_once_if_the_server_allows(features, sent_again):
    infers = []

    def plays_five_steps(connection):
        connection.send(pack({"message_type": "metadata", "data": {"features": features}}))
        for _ in range(5):
            infers.append(unpack(connection.recv()))
            connection.send(
                pack({"message_type": "action", "data": {"action": np.zeros((1, 1, 1))}})
            )
            connection.recv()
        connection.close(1001, "plugrl-server-stop")

    with mock_server(plays_five_steps) as address:
        assert serve(Witness(1), address) == 5  # its first episode has three steps
    assert sum(len(infer["data"]["states"]["obs"]) for infer in infers[1:]) == sent_again
    assert ("reuse" in infers[0]) == bool(features)
