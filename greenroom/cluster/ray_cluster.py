"""Workers as Ray actors, spread over whichever nodes are healthy."""

import logging
import sys
import time
from collections import Counter
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any, cast

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from greenroom.cluster.host import ObjectHandle, Reply, SharedArgument, WorkerAddress, host_class
from greenroom.cluster.interface import (
    BulkCall,
    Call,
    Cluster,
    Worker,
    WorkerLost,
    WorkerRole,
    WorkerSpec,
)
from greenroom.cluster.slot import Slot
from greenroom.config.schema import FaultSettings

log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.2
_SURVEY_SECONDS = 2.0
_HEAD_START_SECONDS = 15.0
_SHUN_SECONDS = 90.0  # Ray lists a cut-off node as alive for about a minute
_PULSE_SECONDS = 1.0
_CENTRAL_PATIENCE = 5  # giving up on the learner or a service costs a checkpoint, not a rollout
# Has a worker go elsewhere if its node is full, where Ray offers that.
_SPILL = {"_spill_on_unavailable"} & set(signature(NodeAffinitySchedulingStrategy).parameters)


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    cpus: float
    gpus: float
    host: str = ""

    def is_called(self, name: str) -> bool:
        return name.lower() in (self.id, self.address, self.host.lower())


def survey() -> list[Node]:
    return [
        Node(
            n["NodeID"],
            n["NodeManagerAddress"],
            n["Resources"].get("CPU", 0),
            n["Resources"].get("GPU", 0),
            n["NodeManagerHostname"],
        )
        for n in ray.nodes()
        if n["Alive"]
    ]


def spread(nodes: list[Node], count: int) -> list[str]:
    """Each worker in turn goes to the node that it would load least."""
    load: Counter[str] = Counter()
    for _ in range(count):
        load[min(nodes, key=lambda node: (load[node.id] + 1) / max(node.cpus, 1e-3)).id] += 1
    return list(load.elements())


class RayCluster(Cluster):
    def __init__(
        self,
        faults: FaultSettings,
        embedded: bool,
        actor_cpus: float,
        gpu_share: float,
        gpu_actors: int,
        learner_gpus: float | None = None,
        slot: Slot | None = None,
    ) -> None:
        """An embedded cluster shares its cores; another is asked for `actor_cpus` an actor.

        Each worker on a GPU reserves `gpu_share` of one, which leaves room for `gpu_actors` actors.
        A learner reserves `learner_gpus`, if that is given. In a sweep, `slot` is the run's share.
        """
        self._faults, self._embedded, self._slot = faults, embedded, slot or Slot()
        self._gpu_share, self._gpu_actors = gpu_share, gpu_actors
        self._learner_gpus = learner_gpus or gpu_share
        self._actor_cpus = 0 if embedded else actor_cpus
        self._home = ray.get_runtime_context().get_node_id()
        self._workers: list[RayWorker] = []
        self._starting: set[RayWorker] = set()
        self._nodes = survey()
        self._shunned: dict[str, float] = {}  # until when, by node
        self._watched = self._surveyed = time.monotonic()

    def spawn[T](self, name: str, spec: WorkerSpec[T], node: str | None = None) -> Worker[T]:
        options: dict[str, Any] = {
            "num_cpus": self._actor_cpus if spec.role is WorkerRole.ACTOR else 0
        }
        gpus = self._learner_gpus if spec.role is WorkerRole.LEARNER else self._gpu_share
        options["num_gpus"] = gpus if spec.device == "cuda" else 0
        if not (spec.role is WorkerRole.LEARNER and options["num_gpus"]):  # that goes to any GPU
            # Ray puts a worker that reserves nothing on any node, unless its affinity is hard.
            soft = bool(node) and spec.role in (WorkerRole.ACTOR, WorkerRole.EVALUATOR)
            options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(
                node or self._home, soft=soft, **dict.fromkeys(_SPILL, soft)
            )
        title = "".join(w.title() for w in name.removeprefix("the ").split() if w.isalpha())
        host = host_class(title).options(**options).remote(sys.path if self._embedded else [])
        if self._embedded and spec.role is WorkerRole.LEARNER and not self._workers:
            # Ray gives any new process to any waiting actor, and the first one has torch.
            ray.wait([host.pulse.remote()], timeout=_HEAD_START_SECONDS)
        self._workers.append(RayWorker(name, node, host, spec, self._faults))
        return self._workers[-1]

    def places(self, spec: WorkerSpec, count: int | None, most: int) -> list[str]:
        now = time.monotonic()
        on_gpus, is_actor = spec.device == "cuda", spec.role is WorkerRole.ACTOR
        usable = [n for n in self._nodes if (n.gpus if on_gpus else n.cpus)] or self._nodes
        nodes = [node for node in usable if self._shunned.get(node.id, 0) < now] or usable
        nodes.sort(key=lambda node: (node.id != self._home, node.address, node.id))
        first, runs = self._slot.index % len(nodes), self._slot.count
        nodes = nodes[first:] + nodes[:first]
        if spec.role is WorkerRole.LEARNER and most == runs == 1:
            return [self._home]
        if is_actor and self._actor_cpus:
            room = sum(int(node.cpus / self._actor_cpus) for node in nodes) // runs
            count = max(1, min(count or room, room))
        most = min(most, self._gpu_actors) if on_gpus and is_actor else most
        count = max(1, min(count or int(sum(node.cpus for node in nodes)) // runs, most))
        return spread([replace(n, cpus=n.gpus) for n in nodes] if on_gpus else nodes, count)

    def shared[T](self, value: T) -> T:
        return cast(T, SharedArgument(ray.put(value), self._faults.stalled_seconds, "the driver"))

    def find_node(self, name: str) -> str | None:
        return next((node.id for node in survey() if node.is_called(name)), None)

    def has_free_gpu(self) -> bool:
        return ray.available_resources().get("GPU", 0) >= self._gpu_share

    def wait(self, seconds: float) -> None:
        owners = {ref: worker for worker in self._workers for ref in worker.awaited}
        if not owners:
            time.sleep(seconds)
        elif ray.wait(list(owners), timeout=seconds)[0]:
            for ref in ray.wait(list(owners), num_returns=len(owners), timeout=0)[0]:
                owners[ref].receive(ref)
        now = time.monotonic()
        if now - self._watched > _WATCH_SECONDS:
            # Time in which the driver itself was held up is not the workers' silence.
            self._watch(min(now - self._watched, 1.0))
            self._watched = now
        if not self._embedded and now - self._surveyed > _SURVEY_SECONDS:
            self._survey()
            self._surveyed = now
        self._forget_ended()

    def close(self) -> None:
        """Give back what the workers have reserved: the caller's own Ray outlives the run."""
        for worker in () if self._embedded else self._workers:
            worker.stop()

    def _watch(self, elapsed: float) -> None:
        starting = {worker for worker in self._workers if not worker.started.done}
        # Ray starts a few processes at a time, so those behind are queueing and not stuck.
        queue_moved = any(not worker.lost for worker in self._starting - starting)
        self._starting = starting
        for worker in self._workers:
            if queue_moved and worker in starting:
                worker.restart_clock()
            elif not worker.stopped:
                worker.watch(elapsed)

    def _survey(self) -> None:
        before, self._nodes = set(self._nodes), survey()
        for node in before ^ set(self._nodes):
            log.info(
                "The node %s %s.", node.address, "has left" if node in before else "has joined"
            )

    def _forget_ended(self) -> None:
        for worker in self._workers:
            node = worker.address.node if worker.address else worker.node
            if worker.unreachable and node and node != self._home:
                self._shunned[node] = time.monotonic() + _SHUN_SECONDS
        self._workers = [worker for worker in self._workers if not worker.stopped]


class RayWorker[T](Worker[T]):
    """The driver's side of one actor: its calls, and the deadlines that Ray does not have."""

    def __init__(
        self, name: str, node: str | None, host: Any, spec: WorkerSpec[T], faults: FaultSettings
    ) -> None:
        super().__init__(name, node)
        self.address: WorkerAddress | None = None
        self.unreachable = False  # lost without a word, so its node may be gone too
        self.stopped = False
        self._host, self._faults = host, faults
        self._central = spec.role in (WorkerRole.LEARNER, WorkerRole.SERVICE)
        self._patience: float = _CENTRAL_PATIENCE if self._central else 1
        self.awaited: dict[ray.ObjectRef, Call | None] = {host.build.remote(spec): self.started}
        self._pulse: int | None = None
        self._asked = False  # a pulse is awaited; it is the entry with no call
        self._silent = self._stalled = 0.0  # seconds

    def _send(self, call: Call, method: str, arguments: tuple, patience: float) -> None:
        if self.lost:
            call.end(error=self.lost)
            return
        self._patience = _CENTRAL_PATIENCE if self._central else patience
        if isinstance(call, BulkCall):
            reply, stored = self._host.call_bulk.remote(method, arguments)
            call.bulk = ObjectHandle(
                stored, self._faults.silent_seconds * self._patience, self.name
            )
        else:
            reply = self._host.call.remote(method, arguments)
        self.awaited[reply] = call

    def stop(self) -> None:
        self.stopped = True
        ray.kill(self._host)

    def receive(self, reference: ray.ObjectRef) -> None:
        """Take an answer that has arrived."""
        if reference not in self.awaited:  # lost over an earlier one
            return
        try:
            answer = ray.get(reference, timeout=self._faults.silent_seconds)
        except ray.exceptions.RayError as error:
            self.unreachable = not isinstance(error, ray.exceptions.ActorDiedError)
            self._lose("cannot be reached" if self.unreachable else f"died{_detail(error)}")
            return
        call = self.awaited.pop(reference)
        self._silent = 0.0
        if call is None:
            self._asked = False
            if answer != self._pulse:
                self._pulse, self._stalled = answer, 0.0
        else:
            self._stalled = 0.0
            self._end(call, answer)

    def restart_clock(self) -> None:
        self._silent = 0.0

    def watch(self, elapsed: float) -> None:
        """Let time pass, and give the worker up if it is past a deadline."""
        faults = self._faults
        self._silent += elapsed
        if not self.started.done:
            if self._silent > faults.start_seconds:
                self._lose(f"did not start in faults.start_seconds={faults.start_seconds:g}")
            return
        self._stalled = self._stalled + elapsed if any(self.awaited.values()) else 0.0
        silent = faults.silent_seconds * self._patience
        setting = "update_seconds" if self._central else "stalled_seconds"
        if self._asked and self._silent > max(silent, 2 * _PULSE_SECONDS):
            self.unreachable = True
            self._lose(f"is frozen or cut off: no answer for {self._silent:.0f} s")
        elif self._stalled > getattr(faults, setting):
            self._lose(f"is stuck: no progress in faults.{setting}={getattr(faults, setting):g}")
        elif not self._asked and self._silent > _PULSE_SECONDS:
            self._asked = True
            self.awaited[self._host.pulse.remote()] = None

    def _end(self, call: Call, reply: Reply) -> None:
        for level, message in reply.log:
            log.log(level, "%s", message)
        if call is self.started and reply.value:
            self.address, self.ip = reply.value, reply.value.ip
        call.end(reply.value, reply.error)

    def _lose(self, what: str) -> None:
        place = self.address and f" (process {self.address.pid} on {self.address.host})"
        self.lost = WorkerLost(f"{self.name}{place or ''} {what}")
        for call in filter(None, self.awaited.values()):
            call.end(error=self.lost)
        self.awaited.clear()
        self.stop()


def _detail(error: Exception) -> str:
    """The part of Ray's message that says something: most of it lists ids and guesses."""
    lines = [line for line in str(error).splitlines() if line.strip() and line[0] != "\t"]
    if not lines or "SYSTEM_ERROR" in lines[-1]:
        return ": it was killed, ran out of memory or crashed in native code"
    return f": {lines[-1][:300]}"
