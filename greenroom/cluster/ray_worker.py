"""The driver's side of one Ray actor: its calls, and the deadlines that Ray does not have."""

import logging
from typing import Any

import ray

from greenroom.cluster.host import ObjectHandle, Reply, WorkerAddress
from greenroom.cluster.interface import BulkCall, Call, Worker, WorkerLost, WorkerRole, WorkerSpec
from greenroom.config.schema import FaultSettings

log = logging.getLogger(__name__)

_PULSE_SECONDS = 1.0
_CENTRAL_PATIENCE = 5  # giving up on the learner or a service costs a checkpoint, not a rollout


class RayWorker[T](Worker[T]):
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
        if call is self.started:
            self.address = reply.value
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
