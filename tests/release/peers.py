"""The other ends of a run's wires: a link client made of plain libraries, and a virtual arm."""

import re
import socket
from contextlib import ExitStack, contextmanager, suppress

import msgpack
import numpy as np
from websockets.sync.client import connect

from tests.release.readings import STORED, released
from tests.running import started, wait_for

# A busy machine holds up the policy, and the virtual arm's process.
PATIENT = ["robot.safety.action_timeout=100", "robot.safety.bus_timeout=5"]
TALLY = {
    "periods": 40,
    "late": 2,
    "interventions": 10,
    "episodes": 4,
    "freezes": 3,
    "frozen": False,
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def virtual_arm(folder, *words):
    """Yields the `robot.*` settings that it prints."""
    with started("virtual-arm", f"folder={folder}", *words, cwd=folder.parent) as arm:
        yield wait_for(lambda: re.findall(r"robot\.\w+=\S+(?=\s)", arm.log.read_text()), arm)


@contextmanager
def listening(*words, cwd):
    """Yields a run's process and its port, once that is open."""
    port = free_port()
    with started(*words, f"link.port={port}", cwd=cwd) as run:
        wait_for(lambda: is_open(port), run)
        yield run, port


def is_open(port):
    with suppress(OSError), Client(port):
        return True
    return False


class Client:
    def __init__(self, port):
        address = f"ws://127.0.0.1:{port}"
        self._open = ExitStack()
        dialled = connect(address, compression=None, proxy=None, open_timeout=60)
        self.socket = self._open.enter_context(dialled)
        self.metadata = self.receive("metadata")["data"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._open.close()

    def send(self, kind, **fields):
        self.socket.send(msgpack.packb({"message_type": kind, **fields}, default=_packed))

    def receive(self, kind):
        """The next message's fields. Heartbeats are passed over unless one is wanted."""
        while True:
            fields = msgpack.unpackb(self.socket.recv(timeout=120), object_hook=_unpacked)
            found = fields.pop("message_type")
            if found == kind:
                return fields
            assert found == "heartbeat", (found, fields)

    def use_robot_feature(self, purpose, **fields):
        self.send("use-feature", feature="greenroom-robot", version=1, purpose=purpose, **fields)
        return self.receive("welcome")

    def first_step(self):
        """An episode's orders, and the answer to its first observation, with lists for arrays."""
        self.send("begin", completed=0)
        orders, features = self.receive("orders"), released("robot_spec")["observations"]
        seen = {key: np.full(features[key]["shape"], 0.25, "f4") for key in orders["inputs"]}
        self.send("infer", request=7, observation=seen)
        answer = self.receive("action")
        return orders, answer | {key: answer[key].tolist() for key in ("actions", "sampled")}


def _packed(array):
    layout = {b"dtype": array.dtype.str, b"shape": array.shape}
    return {b"__ndarray__": True, b"data": array.tobytes(), **layout}


def _unpacked(fields):
    if b"__ndarray__" in fields:
        return np.frombuffer(fields[b"data"], fields[b"dtype"]).reshape(fields[b"shape"])
    return fields


def introduction(role):
    """What the released `attach` said of itself with `robot=so101_real`."""
    return {"name": role, "role": role, "snapshot": "latest", "spec": released("robot_spec")}


def upload(port):
    """Send a released episode in two parts. Returns its id and the run's reply."""
    path = min(STORED.glob("journals/played/*/collect/*.safetensors"))
    name, stored = path.name.partition(".")[0], path.read_bytes()
    with Client(port) as client:
        client.use_robot_feature("upload")
        client.send("episode", id=name, role="collect", part=stored[:1000], last=False)
        client.send("episode", id=name, role="collect", part=stored[1000:], last=True)
        return name, client.receive("stored")
