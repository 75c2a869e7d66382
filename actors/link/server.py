"""The link's server as a run sees it: weights go in, rollouts come out."""

import ipaddress
import logging
import shlex
import socket
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium

from actors.link.dispatcher import Dispatcher
from actors.link.feature import ProtocolFeature, Snapshots
from actors.link.settings import LinkSettings
from actors.link.step_buffer import ReceivedSteps, StepBuffer
from greenroom_link import messages as wire
from greenroom_link.address import KEY_VARIABLE, authorization
from greenroom_link.channel import Channel
from greenroom_link.errors import Disconnected, LinkError, ProtocolError, Refused
from greenroom_link.router import ConnectionRouter
from policies.snapshot import Snapshot
from robots.errors import InputError, RunError
from robots.spec import RobotSpec
from robots.task import Task

log = logging.getLogger(__name__)


class LinkServer:
    """Serves from threads of its own, so every method returns at once.

    Clients are paced: once `round_steps` steps are waiting, their next actions are held back until
    `take` is called. `features` are further protocols on the same port; see `actors.link.feature`.
    """

    def __init__(
        self,
        settings: LinkSettings,
        key: str | None,
        spec: RobotSpec,
        tasks: Sequence[Task],
        seed: int,
        snapshot: Snapshot,
        round_steps: int = 2**16,
        device: str = "cpu",
        features: Sequence[ProtocolFeature] = (),
    ) -> None:
        self._settings, self._spec, self._round_steps = settings, spec, round_steps
        self._snapshots = Snapshots(snapshot)
        self._buffer = StepBuffer()
        self._dispatcher = Dispatcher(spec, tasks, seed, self._snapshots, self._buffer, device)
        self._awaits_weights = False  # steps made before they come would only be dropped
        self._failure: Exception | None = None
        self._closed = False
        greet = partial(self._dispatcher.greet, settings.max_envs, [f.name for f in features])
        hand_overs = {feature.name: partial(self._hand_over, feature) for feature in features}
        try:
            self._router = ConnectionRouter(settings, key, greet, hand_overs)
        except LinkError as error:
            raise InputError(str(error)) from None
        self._needs_key = authorization(key) is not None
        self._thread = threading.Thread(target=self._serve, name="link-server", daemon=True)
        self._thread.start()

    def address(self) -> str:
        return self._router.listener.address.host_and_port

    def instructions(self) -> list[str]:
        """Commands that start a client."""
        address = self._router.listener.address
        if ipaddress.ip_address(address.host).is_unspecified:
            address = replace(address, host=socket.gethostname())
        elif address.tls:  # a certificate vouches for a name
            address = replace(address, host=self._settings.host)
        task = self._spec.name if self._spec.name in gymnasium.registry else "MODULE:ID"
        envs = str(min(16, self._settings.max_envs))
        words = ["python", "-m", "greenroom_link", task, str(address), "--envs", envs]
        if self._settings.cert_file:
            words += ["--ca-file", self._settings.cert_file]
        return [f"{KEY_VARIABLE}=... " * self._needs_key + shlex.join(words)]

    def publish(self, snapshot: Snapshot, best: bool = False) -> None:
        """Act with new weights, or with `best` only mark the best that has been evaluated."""
        snapshot = snapshot.with_frozen(self._snapshots.latest)
        if best:
            self._snapshots.best = snapshot
        else:
            self._snapshots.latest, self._awaits_weights = snapshot, False
            self._router.wake()

    def waiting_steps(self) -> int:
        self._raise_if_failed()
        return self._buffer.steps

    def take(self, oldest_version: int | None) -> ReceivedSteps:
        """All that is complete. Steps older than `oldest_version` are dropped and counted.

        Taking steps with no lag allowed makes clients wait for the next `publish`.
        """
        self._raise_if_failed()
        self._awaits_weights = oldest_version == self._snapshots.latest.version
        own = self._buffer.take(oldest_version)
        if not own.rollouts:  # no update need follow
            self._awaits_weights = False
        self._router.wake()
        dispatcher, listener = self._dispatcher, self._router.listener
        metrics = {
            "link/clients": len(listener.channels()),
            "link/envs": sum(peer.session.size for peer in self._router.peers.copy()),
            "link/batch_mean": dispatcher.rows / max(dispatcher.calls, 1),
            "link/interrupted_episodes": dispatcher.interrupted_episodes,
            "link/protocol_errors": self._router.faults,
            "link/refused_connections": listener.refused,
        }
        return own._replace(metrics=own.metrics | metrics)

    def close(self, finished: bool = True) -> None:
        """With `finished`, clients hear that the run is over; without, they keep dialling."""
        if not self._closed:
            self._closed = True
            self._router.wake()
            self._thread.join(timeout=10)
            self._router.close(*(wire.STOP if finished else wire.RESYNC))

    def _serve(self) -> None:
        try:
            while not self._closed:
                self._dispatcher.listen(self._router)
                is_full = self._buffer.steps >= self._round_steps
                if not (is_full or self._awaits_weights):
                    self._dispatcher.answer(self._router)
        except Exception as error:
            log.exception("The link's server has failed.")
            self._failure = error
            self._router.listener.close(*wire.SERVER_FAULT)

    def _raise_if_failed(self) -> None:
        if self._failure:
            raise RunError(f"The link's server has failed: {self._failure!r}") from self._failure

    def _hand_over(
        self, feature: ProtocolFeature, channel: Channel, opening: dict[str, Any]
    ) -> None:
        def serve() -> None:
            ending = (1000, "")
            try:
                feature.serve(channel, opening, self._snapshots)
            except Disconnected as error:
                log.info("%s has gone: %s.", channel.peer, error)
            except (ProtocolError, Refused) as error:
                log.warning("Closing %s: %s.", channel.peer, error)
                ending = wire.ending_for(error)
            except Exception:
                log.exception("The link's feature %s failed on %s.", feature.name, channel.peer)
                ending = wire.SERVER_FAULT
            channel.close(*ending)

        threading.Thread(target=serve, name=f"link-{feature.name}", daemon=True).start()
