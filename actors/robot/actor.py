"""The robot actor: the link's server, with the `greenroom-robot` feature."""

import logging
import shlex
import socket
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from actors.link.feature import Snapshots
from actors.link.server import LinkServer
from actors.robot.card import PolicyCard
from actors.robot.protocol import (
    FEATURE,
    HEARTBEAT_SECONDS,
    QUEUED,
    ROLES,
    SERVED_VERSIONS,
    VERSION,
    Answer,
    Orders,
    Role,
    Tally,
    message,
)
from actors.robot.source import RobotPolicy
from actors.robot.uploads import Upload, UploadReceiver
from greenroom_link.address import KEY_VARIABLE
from greenroom_link.channel import Channel
from greenroom_link.codec import unpack
from greenroom_link.errors import Disconnected, ProtocolError, Refused
from policies.snapshot import Snapshot
from robots.seeds import derive_rng, derive_seed
from robots.spec import Feature, RobotSpec
from robots.task import Task

log = logging.getLogger(__name__)

_SILENT_SECONDS = 10.0
# Those of version 2, and of version 1.
_TALLY_KEYS = (vars(Tally()).keys(), vars(Tally()).keys() - {"steps", "changed_goals"})


@dataclass(frozen=True)
class RobotPlan:
    """What a run wants of the robots that attach to it."""

    run_id: str
    seed: int
    trained: Sequence[Task]
    evaluated: Sequence[Task]
    round_episodes: int  # that one snapshot is scored on
    device: str = "cpu"  # that the policy runs on for them


class RobotClient:
    """One attached robot: which snapshot drives it, and in which episodes.

    It outlasts a connection, so that an evaluation goes on after a reconnect.
    """

    def __init__(self, name: str, role: Role, best: bool, plan: RobotPlan) -> None:
        self.role, self.tally = role, Tally()
        self.connections = 0
        self._name, self._best, self._plan = name, best, plan
        self._rng = derive_rng(plan.seed, f"robot noise {name}")
        self._policy: RobotPolicy | None = None
        self._exploring = False
        self._scoring_since = 0  # the robot's count of episodes when it got this snapshot

    def begin(self, completed: int, snapshots: Snapshots, final: Snapshot | None) -> Orders:
        plan = self._plan
        if self.role == "record" or (self.role == "collect" and final is None):
            seed = derive_seed(plan.seed, f"robot {self._name}", completed)
            task = asdict(plan.trained[seed % len(plan.trained)])
            if self.role == "record":
                return Orders("record", seed, task)
            return self._orders(snapshots.latest, "collect", seed, task)

        wanted = final or (snapshots.best if self._best else None) or snapshots.latest
        played = completed - self._scoring_since
        may_change = final is not None or played % max(plan.round_episodes, 1) == 0
        held = self._policy.runner.snapshot if self._policy and not self._exploring else None
        if held is None or (may_change and held.version != wanted.version):
            held, self._scoring_since, played = wanted, completed, 0
        # The simulated evaluation's own goals, so that the two scores compare.
        task = asdict(plan.evaluated[played % len(plan.evaluated)])
        return self._orders(held, "evaluate", derive_seed(plan.seed, "evaluate", played), task)

    def infer(self, fields: dict[str, Any]) -> Answer:
        if (policy := self._policy) is None or type(fields.get("request")) is not int:
            raise ProtocolError("an infer needs a request number, and orders before it")
        sent, features = fields.get("observation"), policy.runner.snapshot.spec.observations
        seen = {key: _checked(sent, key, features[key], policy.history) for key in policy.inputs}
        if isinstance(sent, dict) and QUEUED in sent:
            seen[QUEUED] = _checked(sent, QUEUED, Feature((), "int64"), 1)
        return policy.answer(fields["request"], seen, self._rng if self._exploring else None)

    def refresh(self, latest: Snapshot) -> None:
        """Call just after an answer, when loading new weights delays the next one least."""
        if self._policy and self._exploring:
            self._policy.runner.load(latest)

    def _orders(self, snapshot: Snapshot, role: Role, seed: int, task: dict[str, Any]) -> Orders:
        policy = self._policy = self._policy or RobotPolicy(snapshot, self._plan.device)
        policy.runner.load(snapshot)
        policy.reset(Task(**task))
        self._exploring = role == "collect"
        return Orders(role, seed, task, policy.history, policy.inputs)


def _checked(sent: Any, key: str, feature: Feature, history: int) -> np.ndarray:
    shape = (history, *feature.shape) if history > 1 else feature.shape
    value = sent.get(key) if isinstance(sent, dict) else None
    if not isinstance(value, np.ndarray) or (value.shape, value.dtype) != (shape, feature.dtype):
        raise ProtocolError(f"{key} must be {feature.dtype} of shape {list(shape)}")
    if value.dtype.kind == "f" and not np.isfinite(value).all():
        raise ProtocolError(f"{key} is not finite")
    return value.copy()  # what the codec gives is read-only


@dataclass(frozen=True)
class RobotReport:
    uploads: list[Upload]  # all that have not been acknowledged
    tallies: dict[str, Tally]  # of every robot that has attached
    attached: int
    scorers: int  # those attached, not frozen, and driven by the policy


class RobotActor(LinkServer):
    """Serves plain clients as its base does. Robots are never paced: they cannot wait."""

    def __init__(self, plan: RobotPlan, card: PolicyCard, *arguments: Any) -> None:
        """`arguments` are those of `LinkServer`, up to its device."""
        self._feature = RobotFeature(plan, card)
        self._takes_goals = card.spec.action.max_step is not None
        super().__init__(*arguments, device=plan.device, features=[self._feature])  # type: ignore[misc]

    def instructions(self) -> list[str]:
        """The command that attaches a robot, if the policy is for one that takes joint goals."""
        if not self._takes_goals:
            return super().instructions()
        address = self._router.listener.address
        host = socket.gethostname() if address.host in ("0.0.0.0", "::") else self._settings.host
        words = ["python", "-m", "launch", "attach", f"link.address={replace(address, host=host)}"]
        if self._settings.cert_file:
            words.append(f"link.ca_file={self._settings.cert_file}")
        words += ["robot=so101_real", "robot.port=/dev/ttyACM0", "robot.id=MY_ARM"]
        return [f"{KEY_VARIABLE}=... " * self._needs_key + shlex.join(words)]

    def report(self, stored: Iterable[str], final: Snapshot | None) -> RobotReport:
        """Acknowledge the `stored` episodes. Robots turn to scoring a `final` snapshot."""
        self._feature.final = final and final.with_frozen(self._snapshots.latest)
        self._feature.receiver.acknowledge(stored)
        clients = self._feature.clients.copy()
        attached = [client for client in clients.values() if client.connections]
        return RobotReport(
            self._feature.receiver.waiting(),
            {name: client.tally for name, client in clients.items()},
            len(attached),
            sum(client.role != "record" and not client.tally.frozen for client in attached),
        )


class RobotFeature:
    """Serves robots' connections. Their episodes stay in each report until they are stored."""

    name = FEATURE

    def __init__(self, plan: RobotPlan, card: PolicyCard) -> None:
        self._plan, self._card = plan, card
        self.receiver = UploadReceiver(card.spec)
        self.clients: dict[str, RobotClient] = {}
        self.final: Snapshot | None = None

    def serve(self, channel: Channel, opening: dict[str, Any], snapshots: Snapshots) -> None:
        if opening.get("version") not in SERVED_VERSIONS:
            raise Refused(f"the run speaks version {VERSION} of {FEATURE}: install its Greenroom")
        purpose = opening.get("purpose")
        client = self._client_for(opening) if purpose == "control" else None
        missing = PolicyCard.of(snapshots.latest).missing_statistics
        card = replace(self._card, missing_statistics=missing).to_json()
        channel.post(message("welcome", run_id=self._plan.run_id, card=card))
        with _heartbeats(channel):
            if client:
                self._drive(channel, client, snapshots)
            elif purpose == "upload":
                self.receiver.serve(channel)

    def _client_for(self, opening: dict[str, Any]) -> RobotClient:
        name, role = opening.get("name"), opening.get("role")
        if type(name) is not str or role not in ROLES:
            raise ProtocolError("a robot needs a name and a role")
        try:
            offered = RobotSpec.from_json(opening["spec"])
        except (KeyError, TypeError, AttributeError) as error:
            raise ProtocolError(f"the robot's spec cannot be read: {error!r:.100}") from error
        if problems := self._card.spec.mismatches(offered, self._card.needs(role)):
            raise Refused(problems[0])
        if name not in self.clients:
            best = opening.get("snapshot") == "best"
            self.clients[name] = RobotClient(name, role, best, self._plan)
        return self.clients[name]

    def _drive(self, channel: Channel, client: RobotClient, snapshots: Snapshots) -> None:
        log.info("A robot at %s has attached to %s.", channel.peer, client.role)
        client.connections += 1
        try:
            while True:
                fields = unpack(channel.receive(_SILENT_SECONDS))
                match fields.get("message_type"), fields.get("completed"):
                    case "infer", _:
                        channel.post(message("action", **vars(client.infer(fields))))
                        client.refresh(snapshots.latest)
                    case "begin", int(completed):
                        orders = client.begin(completed, snapshots, self.final)
                        channel.post(message("orders", **vars(orders)))
                    case "heartbeat", _:
                        client.tally = _read_tally(fields)
                    case kind, _:
                        raise ProtocolError(f"a robot cannot send this {kind!r:.40}")
        except TimeoutError:
            log.warning("The robot at %s has fallen silent.", channel.peer)
        finally:
            client.connections -= 1


def _read_tally(fields: dict[str, Any]) -> Tally:
    counts = fields.get("tally")
    if not isinstance(counts, dict) or counts.keys() not in _TALLY_KEYS:
        raise ProtocolError("a heartbeat needs its tally")
    if not all(isinstance(count, int) for count in counts.values()):
        raise ProtocolError("a tally holds whole numbers")
    return Tally(**counts)


@contextmanager
def _heartbeats(channel: Channel) -> Iterator[None]:
    """From their own thread, so that a slow policy is not taken for a dead link."""
    done = threading.Event()

    def beat() -> None:
        with suppress(Disconnected):
            while not done.wait(HEARTBEAT_SECONDS):
                channel.post(message("heartbeat"))

    threading.Thread(target=beat, name="robot-heartbeat", daemon=True).start()
    try:
        yield
    finally:
        done.set()
