"""A client that dials again the moment that it is refused."""

import pytest

from greenroom_link import backoff
from tests.link.rig import PlainClient


def test_refusals_wait_after_a_burst_and_only_that_hosts(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(backoff, "monotonic", lambda: clock[0])
    held = backoff.Backoff()
    assert [held.pause_for(f"10.0.0.1:{port}") for port in range(12)] == [0] * 10 + [1, 1]
    assert held.pause_for("10.0.0.2:1") == 0
    for _ in range(50):  # it comes back as soon as each refusal reaches it
        clock[0] += 1.01
        assert held.pause_for("10.0.0.1:1") == 1
    clock[0] += 60
    assert held.pause_for("10.0.0.1:1") == 0


def test_the_server_holds_a_refusal_back_and_serves_others_meanwhile(make_server, monkeypatch):
    monkeypatch.setattr(backoff, "FREE_REFUSALS", 0)
    monkeypatch.setattr(backoff, "PAUSE_SECONDS", 600)
    server = make_server()
    faulty, sound = PlainClient(server.address()), PlainClient(server.address())
    faulty.send(b"\xc1")
    assert sound.ask([0], [[0, 0, 0]])
    with pytest.raises(TimeoutError):
        faulty.receive(timeout=0.3)
