"""Answering every client that is ready with one call of the policy."""

import logging
from collections.abc import Sequence
from functools import cached_property
from itertools import count

import numpy as np

from actors.link.feature import Snapshots
from actors.link.step_buffer import StepBuffer
from actors.link.wire_layout import WireLayout
from greenroom_link import messages as wire
from greenroom_link.errors import ProtocolError
from greenroom_link.router import ConnectionRouter, Peer
from greenroom_link.server_session import Feedback, Infer, ServerSession, grown, metadata
from policies.predictor import Prediction
from policies.runner import PolicyRunner
from replay.rollout import Outcome
from robots.seeds import derive_rng
from robots.spec import Arrays, RobotSpec
from robots.state import nest
from robots.task import Task

log = logging.getLogger(__name__)

_LARGEST_REWARD = float(np.finfo(np.float32).max)


class RemoteEnvs:
    """Holds each environment's policy state, and its action until the feedback comes."""

    def __init__(
        self, session: ServerSession, serial: int, tasks: Sequence[Task], policy_state: Arrays
    ) -> None:
        """`policy_state` is the runner's, for no environments."""
        self._session = session
        self._first_stream = serial << 32
        self._tasks = tasks
        self._task_indices = {task.id: index for index, task in enumerate(tasks)}
        self._pending: Arrays = {}  # [slot, ...]
        self._turns = np.zeros(0, np.int64)  # [slot]
        self._state = policy_state  # [slot, ...]

    def policy_state(self, infer: Infer) -> Arrays:
        """A new environment's is zeros, which its first step replaces."""
        self._state = {key: grown(v, self._session.size) for key, v in self._state.items()}
        return {key: value[infer.slots] for key, value in self._state.items()}

    def note_actions(
        self, infer: Infer, prediction: Prediction, state: Arrays, version: int
    ) -> None:
        slots, size = infer.slots, self._session.size
        for key, values in state.items():
            self._state[key][slots] = values
        self._turns = grown(self._turns, size)
        self._turns[slots] += 1
        columns = {
            "sampled_actions": prediction.sampled,
            "executed_actions": prediction.actions[:, 0],
            "log_probs": prediction.log_probs.astype(np.float32),
            "tasks": self.task_of(slots),
            "versions": np.full(len(slots), version, np.int32),
            **nest("observations", infer.observation),
            **nest("extras", prediction.extras),
        }
        for name, values in columns.items():
            column = self._pending[name] = grown(self._pending.get(name, values[:0]), size)
            column[slots] = values

    def complete(self, feedback: Feedback) -> tuple[Arrays, list[Outcome]]:
        """The steps that this feedback finishes, as a batch for the buffer, and their episodes."""
        slots = feedback.slots
        if np.abs(feedback.rewards).max() > _LARGEST_REWARD:
            raise ProtocolError("rewards holds a value too large for float32")
        batch = {
            **{name: column.take(slots, 0) for name, column in self._pending.items()},
            # Copies, since a view would keep its whole frame in memory.
            **nest("following", {key: v.copy() for key, v in feedback.observation.items()}),
            "rewards": feedback.rewards.astype(np.float32),
            "terminated": feedback.terminated,
            "truncated": feedback.truncated,
            "streams": slots + self._first_stream,
            "turns": self._turns[slots],
        }
        outcomes = [
            Outcome(
                e.total_reward, e.length, e.success, self._tasks[self._pending["tasks"][e.slot]].id
            )
            for e in feedback.episodes
        ]
        return batch, outcomes

    def task_of(self, slots: np.ndarray) -> np.ndarray:
        """The task that an environment's text names, or else the run's first."""
        if len(self._tasks) == 1:
            return np.zeros(len(slots), np.int32)
        texts = (self._session.text.get(slot, "") for slot in slots.tolist())
        return np.array([self._task_indices.get(text, 0) for text in texts], np.int32)


class Dispatcher:
    """Belongs to the server's own thread. Nobody waits for a batch to fill."""

    def __init__(
        self,
        spec: RobotSpec,
        tasks: Sequence[Task],
        seed: int,
        snapshots: Snapshots,
        buffer: StepBuffer,
        device: str,
    ) -> None:
        # Now, since a LeRobot policy takes longer to build than a client waits for its greeting.
        self._runner = PolicyRunner(snapshots.latest, device)
        self.interrupted_episodes = 0
        self.calls = self.rows = 0  # of the policy
        self._spec, self._tasks, self._snapshots, self._buffer = spec, tasks, snapshots, buffer
        self._layout = WireLayout(spec)
        self._fields = self._layout.fields
        self._rng = derive_rng(seed, "link", snapshots.latest.version)  # a resume gets new noise
        self._serials = count()
        self._envs: dict[ServerSession, RemoteEnvs] = {}
        self._asking: dict[Peer, Infer] = {}

    def greet(self, max_envs: int, features: Sequence[str]) -> tuple[ServerSession, bytes]:
        session = ServerSession(self._fields, max_envs, keep_text=len(self._tasks) > 1)
        state = self._runner.initial_state(0) if self._horizon == 1 else {}
        self._envs[session] = RemoteEnvs(session, next(self._serials), self._tasks, state)
        return session, metadata(self._fields, self._horizon, self._spec.action.shape[0], features)

    def listen(self, router: ConnectionRouter) -> None:
        """Take in whatever has come, waiting a little for something."""
        for peer, event in router.poll(timeout=1.0):
            if event is None:
                self._asking.pop(peer, None)
                self._envs.pop(peer.session, None)
                self.interrupted_episodes += int(np.count_nonzero(peer.session.lengths))
            elif peer.session not in self._envs:
                continue  # rejected a moment ago
            else:
                self._take(router, peer, event)

    def answer(self, router: ConnectionRouter) -> None:
        asking, self._asking = self._asking, {}
        for peer in [peer for peer, infer in asking.items() if not len(infer.slots)]:
            del asking[peer]
            router.answer(peer, np.zeros((1, 0, *self._spec.action.shape), self._spec.action.dtype))
        try:
            if asking:
                self._act(router, asking)
        except Exception:
            log.exception("The policy failed on the link's observations.")
            for peer in asking:
                router.dismiss(peer, *wire.SERVER_FAULT)

    def _take(self, router: ConnectionRouter, peer: Peer, event: Infer | Feedback) -> None:
        try:
            if len(event.slots) and self._layout.converts:
                event = event._replace(observation=self._layout.features(event.observation))
            if isinstance(event, Infer):
                self._asking[peer] = event
            elif len(event.slots):
                self._buffer.add(*self._envs[peer.session].complete(event))
        except ProtocolError as error:
            del self._envs[peer.session]
            router.reject(peer, error)

    @cached_property
    def _horizon(self) -> int:
        """Clients play chunks by themselves, unless the policy has to see the steps in between."""
        runner = self._runner
        return runner.chunk if runner.history == 1 and not runner.plan_length else 1

    def _act(self, router: ConnectionRouter, asking: dict[Peer, Infer]) -> None:
        runner = self._runner
        runner.load(self._snapshots.latest)
        batch = _joined([infer.observation for infer in asking.values()])
        state = _joined([self._envs[p.session].policy_state(infer) for p, infer in asking.items()])
        first = np.concatenate([p.session.lengths[infer.slots] for p, infer in asking.items()]) == 0
        tasks = [self._envs[p.session].task_of(infer.slots) for p, infer in asking.items()]
        batch = runner.told(batch, self._tasks, np.concatenate(tasks))
        with np.errstate(all="ignore"):  # each client's share is checked below
            if self._horizon > 1:
                whole = runner.predict(batch, self._rng)
            else:
                whole, state = runner.act(batch, state, first, self._rng)
        executed = self._layout.executed(whole.actions)
        self.calls, self.rows = self.calls + 1, self.rows + len(whole.actions)
        start = 0
        for peer, infer in asking.items():
            rows = slice(start, start := start + len(infer.slots))
            extras = {key: value[rows] for key, value in whole.extras.items()}
            share = Prediction(executed[rows], whole.sampled[rows], whole.log_probs[rows], extras)
            if not all(
                np.isfinite(a).all() for a in (share.actions, share.sampled, share.log_probs)
            ):
                router.reject(
                    peer, ProtocolError("the policy has no finite action for what it saw")
                )
                continue
            actions = share.actions.swapaxes(0, 1)
            is_one_choice = len(self._spec.action.choices or ()) == 1  # Gymnasium's Discrete
            router.answer(peer, actions[..., 0] if is_one_choice else actions)
            own = {key: value[rows] for key, value in state.items()}
            self._envs[peer.session].note_actions(infer, share, own, runner.snapshot.version)


def _joined(parts: list[Arrays]) -> Arrays:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
