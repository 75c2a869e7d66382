"""Who may connect, how much they may send, and what a fault costs the others."""

import logging
import socket
import subprocess

import numpy as np
import pytest
from websockets.client import ClientProtocol
from websockets.exceptions import InvalidStatus
from websockets.uri import parse_uri

from actors.link.settings import LinkSettings
from greenroom_link import LinkError
from greenroom_link.codec import pack
from greenroom_link.dial import connect
from robots.errors import InputError
from tests.link.rig import (
    DEADLINE,
    PlainClient,
    Witness,
    feedback,
    infer,
    start_client,
    vector_of,
    wait_until,
)

KEY = "correct-horse-battery"
RESYNC = (1001, "plugrl-server-resync")
STATE = [1, 2, 3]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"host": "0.0.0.0"}, "GREENROOM_LINK_KEY"),
        ({"host": ""}, "GREENROOM_LINK_KEY"),
        ({"host": "::"}, "GREENROOM_LINK_KEY"),
        ({"port": 70000}, "link.port is 70000"),
        ({"max_envs": 0}, "link.max_envs is 0"),
        ({"cert_file": "nowhere.pem"}, "nowhere.pem"),
        ({"private_key_file": "key.pem"}, "link.cert_file is needed"),
    ],
)
def test_unsafe_or_impossible_settings_are_refused(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        LinkSettings(**settings).check(None)


def test_loopback_is_the_default_and_a_key_opens_other_addresses(make_server):
    assert make_server().address().startswith("127.0.0.1:")
    LinkSettings(host="0.0.0.0").check(KEY)


def test_a_port_in_use_names_the_setting(make_server):
    port = int(make_server().address().split(":")[1])
    with pytest.raises(InputError, match=r"already in use.*link\.port"):
        make_server(link={"port": port})


def test_only_the_key_opens_the_port_and_it_is_written_nowhere(make_server, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    server = make_server(key=KEY, round_steps=5)
    for wrong in (None, KEY[:-1], KEY + "x"):
        with pytest.raises(LinkError, match="refused the key"):
            start_client(Witness(0), server.address(), key=wrong).result(DEADLINE)
    monkeypatch.setenv("GREENROOM_LINK_KEY", KEY)
    start_client(Witness(0), server.address())
    wait_until(lambda: server.waiting_steps() == 5 and caplog.text.count("Unauthorized") == 3)
    assert "GREENROOM_LINK_KEY=..." in server.instructions()[0]
    assert KEY[:-1] not in caplog.text + repr(server.instructions())
    PlainClient(server.address(), additional_headers={"Authorization": f"Api-Key {KEY}"})


def test_tls_carries_steps_and_checks_the_certificate(make_server, tmp_path):
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=link"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    server = make_server(link={"cert_file": cert, "private_key_file": key}, round_steps=2000)
    address = f"wss://{server.address()}"
    assert f"{address} --envs 16 --ca-file {cert}" in server.instructions()[0]
    with pytest.raises(LinkError, match="not trusted"):
        connect(address)
    with pytest.raises(OSError):
        connect(server.address())
    envs = vector_of([Witness(name) for name in range(1000)])  # several TLS records a message
    client = start_client(envs, address, ca_file=cert)
    wait_until(lambda: server.waiting_steps() == 2000)
    server.close()
    assert client.result(DEADLINE) == 2000


def test_a_connection_past_the_limit_is_refused_until_a_place_is_free(make_server):
    server = make_server(link={"max_connections": 1}, round_steps=1)
    first = PlainClient(server.address())
    with pytest.raises(InvalidStatus, match="503"):
        PlainClient(server.address())
    start_client(Witness(0), server.address())
    first.socket.close()
    wait_until(lambda: server.waiting_steps() == 1)


def test_a_silent_caller_takes_no_place(make_server):
    server = make_server(link={"max_connections": 1})
    host, port = server.address().split(":")
    with socket.create_connection((host, int(port))):
        assert PlainClient(server.address()).metadata["protocol_version"] == 1


def test_a_bad_frame_behind_the_request_takes_no_place(make_server, caplog):
    server = make_server(link={"max_connections": 1})
    request = ClientProtocol(parse_uri(f"ws://{server.address()}")).connect().serialize()
    host, port = server.address().split(":")
    with socket.create_connection((host, int(port))) as caller:
        caller.sendall(request + b"\xff\xff")
        wait_until(lambda: "a bad frame came" in caplog.text)
        assert PlainClient(server.address()).metadata["protocol_version"] == 1


def test_nothing_is_compressed_and_no_proxy_is_taken_from_the_environment(make_server, monkeypatch):
    server = make_server()
    offering = PlainClient(server.address(), compression="deflate")
    assert offering.socket.protocol.extensions == []
    with socket.create_server(("127.0.0.1", 0)) as silent_proxy:
        for name in ("ws_proxy", "http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{silent_proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        channel, metadata = connect(server.address())
    assert metadata["protocol_version"] == 1
    channel.close()


def test_too_many_environments_are_refused_even_a_few_at_a_time(make_server):
    client = PlainClient(make_server(link={"max_envs": 2}).address())
    client.ask([0, 1], np.zeros(6))
    client.send(feedback([0], STATE))
    client.send(infer([2], STATE))
    assert client.ending() == (1008, "3 environments on one connection, where the limit is 2")


def test_a_frame_past_the_limit_is_refused_on_its_header_alone(make_server):
    server = make_server(link={"max_frame_bytes": 600})
    client = PlainClient(server.address())
    client.socket.socket.sendall(b"\x82\xff" + (2**30).to_bytes(8, "big") + b"mask")
    assert client.ending()[0] == 1009
    with pytest.raises(LinkError, match="too large"):
        start_client(vector_of([Witness(n) for n in range(50)]), server.address()).result(DEADLINE)


def test_overdue_feedback_closes_the_connection(make_server):
    client = PlainClient(make_server(link={"feedback_timeout": 0.3}).address())
    client.ask([0], STATE)
    assert client.ending() == (1001, "Feedback timeout")


def with_states(states):
    return {**infer([0], STATE), "data": {"images": {}, "states": states, "text": [""]}}


ASK, REUSE = infer([0], STATE), infer([0], [], reuse=np.array([True]))
FAULTS = {
    "obs is float32 of shape [1, 4]": [with_states({"obs": np.zeros((1, 4), "f4")})],
    "obs is int64": [with_states({"obs": np.zeros((1, 3), "i8")})],
    "states['obs'] is missing; there is ['joints']": [with_states({"joints": np.zeros((1, 3))})],
    "obs holds a NaN": [infer([0], [1, np.nan, 3])],
    "too large for float32": [infer([0], [1, 1e300, 3])],
    "rewards holds a NaN": [ASK, feedback([0], STATE, rewards=np.array([np.inf]))],
    "rewards holds a value too large": [ASK, feedback([0], STATE, rewards=np.array([1e300]))],
    "terminated is float64": [ASK, feedback([0], STATE, terminated=np.zeros(1))],
    "'feedback' came when infer was due": [feedback([0], STATE)],
    "'infer' came when feedback was due": [ASK, ASK],
    "must be distinct": [infer([1, 1], np.zeros(6))],
    "reuse marks": [REUSE],
    "no feedback in this episode": [ASK, feedback([0], STATE, truncated=np.ones(1, bool)), REUSE],
    "info is not empty": [infer([0, 1], np.zeros(6)), feedback([0, 1], np.zeros(6), info={"a": 1})],
    "a text frame": ["hello"],
    "cannot be decoded": [b"\xc1"],
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_closes_that_connection_only_and_its_cause_is_logged(make_server, caplog, cause):
    server = make_server()
    bystander, culprit = PlainClient(server.address()), PlainClient(server.address())
    bystander.ask([0], [7, 7, 7])
    *sound, faulty = FAULTS[cause]
    for message in sound:
        culprit.send(message)
        if message["message_type"] == "infer":
            culprit.receive()
    culprit.send(faulty)
    assert culprit.ending() == RESYNC
    assert cause in caplog.text
    bystander.send(feedback([0], [8, 8, 8]))
    bystander.ask([0], [], reuse=np.array([True]))
    delivery = server.take(None)
    assert delivery.rollouts[0].steps == max(1, len(sound))
    assert delivery.metrics["link/protocol_errors"] == 1


def test_fragments_plain_text_and_unused_features_are_accepted(make_server):
    client = PlainClient(make_server().address())
    message = with_states({"state": np.zeros((1, 3), ">f4"), "unused": np.full((1, 9), np.nan)})
    frame = pack(message)
    client.send([frame[:10], frame[10:50], frame[50:]])
    assert client.receive()["data"]["action"].shape == (1, 1, 1)
