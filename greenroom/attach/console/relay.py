"""The console's side of the hardware process: starts its server, and keeps that told.

Its threads only read what the control loop has left behind, and share no lock with it. If the
server hangs, they wait, and the loop does not.
"""

import logging
import math
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import numpy as np

from actors.robot.console_access import KEY_VARIABLE, ConsoleSettings, new_key, own_key
from actors.robot.control_loop import ControlLoop
from actors.robot.settings import AttachSettings
from actors.robot.writer import EpisodeWriter, SavedEpisode
from greenroom.attach.console import server
from greenroom.attach.console.state import (
    RecentWarnings,
    describe_episodes,
    describe_robot,
    present_state,
)
from greenroom_link.address import Address
from robots.errors import RunError
from robots.hardware.device import Device
from robots.hardware.keys import ConsoleKeys

log = logging.getLogger(__name__)

_STATE_SECONDS = 0.1
_START_SECONDS, _END_SECONDS = 60.0, 2.0
_WIDEST_FRAME = 960


@contextmanager
def serving_console(
    settings: AttachSettings,
    loop: ControlLoop,
    writer: EpisodeWriter,
    twin: Mapping[str, Any] | None,
) -> Iterator[None]:
    """The block begins once the page can be opened. `twin` is a config to aim the cameras by."""
    console, key = settings.console, own_key()
    console.tls_context()
    shown_key = key or new_key()
    with ExitStack() as stack:
        (messages, their_messages), (frames, their_frames) = Pipe(), Pipe()
        keys, their_keys = Pipe(duplex=False)
        stack.callback(keys.close)
        with console.listen() as listener, their_messages, their_frames, their_keys:
            ends = [end.fileno() for end in (listener, their_messages, their_frames, their_keys)]
            process = subprocess.Popen(
                [sys.executable, "-m", server.__name__, *map(str, ends)],
                stdin=subprocess.DEVNULL,
                pass_fds=ends,
                process_group=0,  # after Ctrl-C, the stop is still needed on the way to rest
            )
            address = _address(console, listener)
        stack.callback(_end, process)

        aimed = [name for name, camera in (twin or {}).get("cameras", {}).items() if camera]
        robot = describe_robot(settings, loop, aimed)
        try:
            messages.send(server.ServerPlan(console, shown_key, robot, writer.folder, twin))
            if not (messages.poll(_START_SECONDS) and messages.recv()):
                raise TimeoutError
        except (OSError, EOFError) as error:
            raise RunError("The console's server did not start.") from error
        if key:
            log.info("The console is at %s, with the key in %s.", address, KEY_VARIABLE)
        else:
            log.info("The console is at %s#key=%s", address, shown_key)

        warnings, done = RecentWarnings(), threading.Event()
        for logger in map(logging.getLogger, ("actors", "robots", "replay")):
            logger.addHandler(warnings)
            stack.callback(logger.removeHandler, warnings)
        loop.operator.console = ConsoleKeys(keys.fileno(), console.timeout)
        threading.Thread(target=_send_frames, args=(frames, loop.guard.device), daemon=True).start()
        arguments = (messages, loop, writer, warnings, done)
        relay = threading.Thread(target=_relay, args=arguments, name="console", daemon=True)
        relay.start()
        stack.callback(relay.join, _END_SECONDS)
        stack.callback(done.set)
        yield


def _relay(
    messages: Connection,
    loop: ControlLoop,
    writer: EpisodeWriter,
    warnings: RecentWarnings,
    done: threading.Event,
) -> None:
    told: dict[str, SavedEpisode] | None = None
    last = False
    try:
        while not last:
            last = done.wait(_STATE_SECONDS)
            while messages.poll():
                writer.relabel(*messages.recv())
            news: dict[str, Any] = {"state": present_state(loop, warnings)}
            if told is not writer.saved:
                told = writer.saved
                news["episodes"] = describe_episodes(told.values())
            messages.send(news)
    except (OSError, EOFError):
        log.warning("The console's server has ended. The terminal's keys still work.")
    finally:
        messages.close()


def _send_frames(frames: Connection, device: Device) -> None:
    """Only when asked, so that cameras which nobody watches cost nothing."""
    with frames, suppress(OSError, EOFError):
        while True:
            frames.recv()
            latest = {name: _thinned(frame) for name, frame in device.frames.items()}
            frames.send({name: (frame.shape, frame.dtype) for name, frame in latest.items()})
            for frame in latest.values():  # pickling would hold the GIL while it copies them
                frames.send_bytes(frame.data.cast("B"))


def _thinned(frame: np.ndarray) -> np.ndarray:
    stride = math.ceil(frame.shape[1] / _WIDEST_FRAME)
    return np.ascontiguousarray(frame[::stride, ::stride])


def _address(console: ConsoleSettings, listener: socket.socket) -> str:
    host = socket.gethostname() if console.host in ("0.0.0.0", "::") else console.host
    return f"{console.scheme}://{Address(host, listener.getsockname()[1])}/"


def _end(process: subprocess.Popen[bytes]) -> None:
    """It ends by itself when its messages do."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(_END_SECONDS)
    process.kill()
    process.wait()
