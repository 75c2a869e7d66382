"""SAC's losses differentiated by hand, for MLPs on a CPU. `SACLoss` is the reference."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from learner.compiled_batch_norm import BatchNormMlp
from learner.compiled_mlp import (
    CompiledMlp,
    Gradients,
    Layer,
    Parameter,
    Pass,
    accumulate,
    compiled,
)
from learner.critics import CriticEncoder, QEnsemble
from learner.numpy_mlp import shared
from policies.network_settings import LOG_STD_RANGE
from policies.policy import Tensors
from policies.squashed import SquashedPolicy


class _Draws(NamedTuple):
    """`SquashedPolicy.sample`, with what its gradient needs."""

    made: Pass
    actions: np.ndarray
    log_probs: np.ndarray
    offsets: np.ndarray  # from the means, ahead of the tanh
    unclipped: np.ndarray  # where the noise's size lies within its range


class SACKernel:
    """Has the methods of `SACLoss`, and gives its results to rounding.

    As many threads as torch has share out the critics, and the rows of the policy's passes.
    """

    @staticmethod
    def fits(policy: SquashedPolicy, encoder: CriticEncoder, critics: QEnsemble) -> bool:
        plain = type(policy) is SquashedPolicy and CompiledMlp.fits(policy.trunk)
        return plain and not (
            policy.encoder.learns or policy.core.learns or encoder.learns or critics.bodies
        )

    def __init__(
        self, policy: SquashedPolicy, encoder: CriticEncoder, critics: QEnsemble, targets: QEnsemble
    ) -> None:
        self._policy, self._encoder, self._mlp = policy, encoder, CompiledMlp.of(policy.trunk)
        self._log_std, self._log_std_gradient = shared(policy.log_std), shared(policy.log_std.grad)
        self._critics, self._targets = _members(critics), _members(targets)
        self._followers = [
            (shared(target).reshape(-1), shared(online).reshape(-1))
            for target, online in zip(targets.parameters(), critics.parameters(), strict=True)
        ]
        self._slopes, self._pieces = critics.slopes, torch.get_num_threads()
        self._helpers = ThreadPoolExecutor(max(1, self._pieces - 1))

    def load(
        self, observations: Tensors, actions: torch.Tensor, following: Tensors, weights: np.ndarray
    ) -> None:
        policy, both = self._policy, (observations, following)
        self._seen, self._next_seen = (policy.encoder(each).numpy() for each in both)
        self._features, self._next_features = (self._encoder(each).numpy() for each in both)
        self._range, self._next_range = (torch.stack(policy.own_range(o)).numpy() for o in both)
        self._actions, self._weights = actions.numpy(), weights

    def next_values(
        self, rows: slice, noise: np.ndarray, members: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        def piece(rows: slice, own: slice) -> tuple[np.ndarray, np.ndarray]:
            draws = self._sample(self._next_seen[rows], noise[own])
            return _within(draws.actions, self._next_range[:, rows]), draws.log_probs

        executed, log_probs = map(np.concatenate, zip(*self._in_pieces(piece, rows), strict=True))
        self._stored = np.concatenate([self._features[rows], self._actions[rows]], 1)
        self._successors = np.concatenate([self._next_features[rows], executed], 1)
        inputs = np.concatenate([self._successors, self._stored])
        factors = self._factors(executed)

        def judge(member: int) -> np.ndarray:
            return _values(self._targets[member].forward(inputs, len(noise)), factors)

        return np.array(self._in_threads(judge, members.tolist())), log_probs

    def critics_backward(self, rows: slice, targets: np.ndarray) -> np.ndarray:
        inputs = np.concatenate([self._stored, self._successors])
        factors = self._factors(self._actions[rows])
        weighted = factors * (self._weights[rows, None] / len(targets))

        def learn(critic: CompiledMlp) -> np.ndarray:
            made = critic.forward(inputs, len(targets))
            errors = _values(made, factors) - targets
            accumulate(critic.gradients(made, errors[:, None] * weighted))
            return errors

        return np.array(self._in_threads(learn, self._critics))

    def policy_backward(
        self, rows: slice, noise: np.ndarray, temperature: float, pessimism: float
    ) -> tuple[float, float]:
        alpha, count = temperature / len(noise), len(self._critics)
        at_actions = slice(-noise.shape[1], None)

        def piece(rows: slice, own: slice) -> tuple[float, float, Gradients]:
            made, actions, log_probs, offsets, unclipped = self._sample(
                self._seen[rows], noise[own]
            )
            executed = _within(actions, self._range[:, rows])
            inputs = np.concatenate([self._features[rows], executed], 1)
            slopes, factors = np.zeros_like(actions), self._factors(executed)
            passes = [critic.forward(inputs) for critic in self._critics]
            values = np.array([_values(judged, factors) for judged in passes])
            lowest = np.eye(count, dtype=np.float32)[:, values.argmin(0)]
            shares = (pessimism * lowest + (1 - pessimism) / count)[..., None] / len(noise)
            for critic, judged, share in zip(self._critics, passes, shares, strict=True):
                slopes += critic.input_gradient(judged, share * factors, at_actions)
                slopes[:, : self._slopes] += share * judged.outputs[:, 1:]
            value = float((shares[..., 0] * values).sum())
            at_means = 2 * alpha * actions - slopes * (executed == actions) * (1 - actions**2)
            at_log_std = (at_means * offsets - alpha) * unclipped
            gradients = self._mlp.gradients(made, np.concatenate([at_means, at_log_std], 1))
            gradients.append((self._log_std_gradient, at_log_std.sum(0)))
            return value, -float(log_probs.sum()) / len(noise), gradients

        values, entropies, gradients = zip(*self._in_pieces(piece, rows), strict=True)
        for some in gradients:
            accumulate(some)
        return sum(values), sum(entropies)

    def update_targets(self, tau: float) -> None:
        for target, online in self._followers:
            _follow(target, online, np.float32(tau))

    def _factors(self, actions: np.ndarray) -> np.ndarray:
        """What a critic's outputs are multiplied by, and summed: 1, then the sloped actions."""
        ones = np.ones((len(actions), 1), np.float32)
        return np.concatenate([ones, actions[:, : self._slopes]], 1)

    def _in_pieces[R](self, work: Callable[[slice, slice], R], rows: slice) -> list[R]:
        """`work` is given a piece's rows among those loaded, and among those of this update."""
        count = rows.stop - rows.start
        edges = pairwise(count * piece // self._pieces for piece in range(self._pieces + 1))
        pieces = [(slice(rows.start + a, rows.start + b), slice(a, b)) for a, b in edges]
        return self._in_threads(lambda piece: work(*piece), pieces)

    def _in_threads[T, R](self, work: Callable[[T], R], items: list[T]) -> list[R]:
        own = math.ceil(len(items) / self._pieces)
        # In the caller's context, which holds numpy's treatment of overflows.
        others = [self._helpers.submit(copy_context().run, work, item) for item in items[own:]]
        return [*map(work, items[:own]), *(other.result() for other in others)]

    def _sample(self, seen: np.ndarray, noise: np.ndarray) -> _Draws:
        made, width = self._mlp.forward(seen), noise.shape[1]
        wanted = made.outputs[:, width:] + self._log_std
        log_std = _within(wanted, LOG_STD_RANGE)
        offsets = np.exp(log_std) * noise
        raw = made.outputs[:, :width] + offsets
        size = np.abs(raw)
        log_jacobian = 2 * (math.log(2) - size - np.log(1 + np.exp(-2 * size)))
        log_probs = 0.5 * (np.square(noise) + math.log(math.tau)) + log_std + log_jacobian
        minus = np.full(width, -1, np.float32)
        return _Draws(made, np.tanh(raw), log_probs @ minus, offsets, log_std == wanted)


def _members(ensemble: QEnsemble) -> list[CompiledMlp]:
    def layer(member: int, weight: torch.Tensor, bias: torch.Tensor) -> Layer:
        norm = (Parameter(np.full(weight.shape[1], value, np.float32)) for value in (1, 0))
        own = Parameter.of(weight, (member,)), Parameter.of(bias, (member, slice(None), 0))
        return Layer(*own, *norm)

    def network(member: int) -> CompiledMlp:
        layers = [layer(member, *pair) for pair in ensemble.layers]
        moments = [shared(each)[member] for each in ensemble.batch_norms.buffers()]
        return BatchNormMlp(layers, moments) if moments else CompiledMlp(layers)

    return [network(member) for member in range(len(ensemble.weights[0]))]


def _within(values: np.ndarray, bounds: np.ndarray | tuple[float, float]) -> np.ndarray:
    return np.minimum(np.maximum(values, bounds[0]), bounds[1])  # at a third of np.clip's overhead


def _values(made: Pass, factors: np.ndarray) -> np.ndarray:
    return np.einsum("nf,nf->n", made.outputs, factors)


@compiled
def _follow(target: np.ndarray, online: np.ndarray, tau: np.float32) -> None:
    for i in range(len(target)):
        target[i] += tau * (online[i] - target[i])
