"""The console's server, as a client on loopback meets it."""

import http.client
import io
import json
import re
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, closing

import numpy as np
import psutil
import pytest
from PIL import Image
from websockets.exceptions import ConnectionClosed, InvalidStatus

from actors.robot.console_access import KEY_VARIABLE, ConsoleSettings, own_key
from greenroom.attach.console import server
from greenroom.attach.settings import read_settings
from robots.errors import InputError
from tests.hardware.arms import wait_until
from tests.hardware.consoles import running_console, start_from, state_when


@pytest.fixture
def rig(arm, tmp_path, caplog):
    with running_console(arm, tmp_path, caplog) as rig:
        yield rig


def get(rig, path, **headers):
    with closing(http.client.HTTPConnection(rig.address)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()


def closed_with(client):
    with pytest.raises(ConnectionClosed) as ending:
        while True:
            client.recv(30)
    return ending.value.rcvd.code


def pictures(client, **request):
    client.send(json.dumps(request))
    facts = json.loads(client.recv(120))
    return facts, {n: np.array(Image.open(io.BytesIO(client.recv(30)))) for n in facts["cameras"]}


def test_it_listens_on_loopback_and_tells_nothing_without_the_key_or_to_other_origins(rig):
    listening = [c.laddr.ip for c in rig.server.net_connections() if c.status == "LISTEN"]
    assert listening == ["127.0.0.1"] and rig.key not in " ".join(rig.server.cmdline())

    status, headers, page = get(rig, "/")
    assert status == 200 and rig.key not in page
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert get(rig, "/../server.py")[0] == 404
    assert get(rig, "/", Host="another.invalid")[0] == 403

    for path in ("/control", "/pictures"):
        with rig.socket(path, key="a-wrong-key") as client, pytest.raises(ConnectionClosed):
            client.send(json.dumps({"press": "STOP", "view": "live"}))
            client.recv(30)
        with (
            pytest.raises(InvalidStatus, match="403"),
            rig.socket(path, origin="http://127.0.0.1:1"),
        ):
            pass
    with rig.socket(origin=f"http://{rig.address}") as client:
        state = state_when(client, lambda state: "GO" in state["keys"])
    assert state["tally"]["freezes"] == 0


@pytest.mark.parametrize(
    ("listens", "host", "origins", "admitted"),
    [
        ("127.0.0.1", "localhost:9000", ["http://localhost:9000"], True),  # through a tunnel
        ("::1", "[::1]:80", [], True),
        ("127.0.0.1", "another.invalid:80", ["http://another.invalid:80"], False),
        ("127.0.0.1", "127.0.0.1:80", ["null"], False),
        ("127.0.0.1", "127.0.0.1:80", ["http://127.0.0.1:80"] * 2, False),
        ("0.0.0.0", "bench.local:80", ["http://bench.local:80"], True),
        ("0.0.0.0", "bench.local:80", ["http://bench.local:81"], False),
        ("0.0.0.0", "bench; script-src *", [], False),  # it would go into a header
    ],
)
def test_only_the_pages_own_origin_is_admitted(listens, host, origins, admitted):
    assert ConsoleSettings(host=listens).admits([host], origins) is admitted


def test_what_passes_a_limit_closes_only_its_own_connection(rig):
    for sent, code in [
        (["[" * 1000], 1008),
        (['{"press": "FLY"}'], 1008),
        (['{"episode": "arm-000000", "success": 1}'], 1008),
        (["x" * (server.MOST_MESSAGE_BYTES + 1)], 1009),
    ]:
        with rig.socket() as client:
            client.send(*sent)
            assert closed_with(client) == code
    with rig.socket() as client, pytest.raises(ConnectionClosed, match="in a second"):
        for _ in range(100_000):
            client.send("{}")
    with ExitStack() as stack:
        for _ in range(server.MOST_PAGES):
            state_when(client := stack.enter_context(rig.socket()), bool)
        assert closed_with(stack.enter_context(rig.socket())) == server.FULL
        start_from(client)


def test_a_press_that_comes_late_starts_nothing_but_a_stop_always_counts(arm, tmp_path, caplog):
    with running_console(arm, tmp_path, caplog, "console.timeout=0.5") as rig, rig.socket() as page:
        state_when(page, lambda state: "GO" in state["keys"])
        time.sleep(0.7)
        page.send('{"press": "GO"}')
        ticks = rig.ticks
        wait_until(lambda: rig.ticks > ticks + 30)
        page.send('{"press": "STOP"}')
        rig.doing("stop button")
        assert rig.tally.periods == 0


def test_a_page_that_stops_answering_freezes_the_arm_that_it_started(arm, tmp_path, caplog):
    with running_console(arm, tmp_path, caplog, "console.timeout=1") as rig, rig.socket() as page:
        start_from(page)
        rig.doing("Frozen: the console that started it has lost its connection")


def test_the_loop_goes_on_while_the_server_hangs_and_after_it_is_killed(rig):
    with rig.socket("/pictures", close_timeout=0) as client:
        pictures(client, view="live")
        workers = rig.server.children()
        rig.server.suspend()
        rig.play("s")
        rig.server.kill()
    rig.play("f")
    assert rig.tally.freezes == 0
    assert workers
    wait_until(
        lambda: all(not w.is_running() or w.status() == psutil.STATUS_ZOMBIE for w in workers)
    )


def test_pictures_are_those_of_the_camera_and_of_the_saved_step(rig):
    rig.play("s")
    episode = rig.writer.journal("evaluate").read("arm-000000")
    with rig.socket("/pictures") as client:
        # The server hears of a saved episode a moment later.
        wait_until(lambda: pictures(client, view="episode", episode="arm-000000", step=0)[1])
        facts, seen = pictures(client, view="episode", episode="arm-000000", step=4)
        assert seen["front"] == pytest.approx(
            episode.observations["observation.images.front"][4], abs=1
        )
        assert facts["positions"] == pytest.approx(episode.observations["observation.state"][4])
        assert pictures(client, view="episode", episode="arm-000000", step=10**9)[0]["step"] == len(
            episode
        )
        assert "no longer" in pictures(client, view="episode", episode="../x", step=0)[0]["error"]

        rig.camera("front").age_ms = 1000  # it now repeats its last frame
        rig.doing("stale camera")
        shade = rig.camera("front").frames % 256
        assert pictures(client, view="live")[1]["front"] == pytest.approx(
            np.full((48, 64, 3), shade), abs=1
        )


def test_pictures_give_way_while_steps_are_late(rig):
    rig.source.delay = 1
    with rig.socket() as page, rig.socket("/pictures") as client:
        start_from(page)
        state_when(page, lambda state: state["tally"]["late"])
        pictures(client, view="live")
        asked = time.monotonic()
        pictures(client, view="live")
        assert time.monotonic() - asked >= server.STRAINED_PAUSE


def test_it_serves_over_tls_with_the_users_own_key(arm, tmp_path, caplog, monkeypatch):
    pem, key = tmp_path / "console.pem", "my own long key"
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=console"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    subprocess.run(["openssl", *words.split(), *files], check=True, capture_output=True)
    monkeypatch.setenv(KEY_VARIABLE, key)
    with (
        running_console(arm, tmp_path, caplog, f"console.cert_file={pem}") as rig,
        rig.socket(key=key, ssl=ssl.create_default_context(cafile=pem)) as client,
    ):
        assert state_when(client, bool)
    assert rig.url.startswith("https://") and key not in caplog.text


def test_bad_settings_are_named(monkeypatch):
    for word in ("console.port=70000", "console.timeout=0", "console.prot=80"):
        with pytest.raises(InputError, match=re.escape(word.partition("=")[0])):
            read_settings([word])
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="in use"):
        ConsoleSettings(port=taken.getsockname()[1]).listen()
    with pytest.raises(InputError, match="PEM"):
        ConsoleSettings(cert_file=__file__).tls_context()
    monkeypatch.setenv(KEY_VARIABLE, "short")
    with pytest.raises(InputError, match=KEY_VARIABLE):
        own_key()
