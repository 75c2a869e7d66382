"""What attaches to an algorithm without being part of it, such as a further term of its loss."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from learner.adam import Adam
from learner.algorithm import Round, Setup
from learner.optimiser_state import optimisers_in
from learner.sequences import unroll_batch
from policies.policy import Policy, Tensors
from replay.table import Batch, Draw
from robots.errors import InputError
from robots.recipe import Recipe

type Metrics = dict[str, float]


@dataclass(frozen=True)
class Minibatch:
    """One gradient step of the policy. Its N steps are gathered only if a hook reads them."""

    round: Round
    count: int  # gradient steps in one pass over the round's data
    _gather: Callable[[], tuple[Tensors, Tensor]]

    @property
    def observations(self) -> Tensors:
        """`[N, ...]`, as the policy's methods take them, and with the privileged features."""
        return self._steps[0]

    @property
    def actions(self) -> Tensor:
        """`[N, action]` as executed or demonstrated, in the robot's units."""
        return self._steps[1]

    @cached_property
    def _steps(self) -> tuple[Tensors, Tensor]:
        return self._gather()


class Hook(nn.Module):
    """Built as `cls(setup, **settings)`, before the algorithm's own networks and optimisers.

    Its parameters are trained with the policy's, and saved with its buffers in every checkpoint.
    """

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup = setup  # later hooks and the algorithm get whichever one is left here

    @property
    def policy(self) -> Policy:
        return self.setup.policy

    def draws(self) -> Mapping[str, Draw]:
        """The tables that it reads from `round.batches`, by name."""
        return {}

    def holds_policy(self, round: Round, steps: int) -> bool:
        """Whether only the critics learn for now, having taken this many gradient steps."""
        return False

    def loss(self, minibatch: Minibatch) -> tuple[Tensor, Metrics] | None:
        """A scalar to add to the policy's loss, and what to log under learner/."""
        return None


class Hooks(nn.Module):
    """An algorithm's own hooks and then those of `learner.extra_losses`, as one."""

    def __init__(
        self,
        setup: Setup,
        extra_losses: Sequence[Mapping[str, Any]],
        **builders: Callable[[Setup], Hook],
    ) -> None:
        super().__init__()
        for index, section in enumerate(extra_losses):
            builders[str(index)] = partial(Recipe.from_json(section).build, Hook)
        self._hooks: list[Hook] = []
        for name, build in builders.items():
            self.add_module(name, hook := build(setup).to(setup.device))
            self._hooks.append(hook)
            setup = hook.setup
        self.setup = setup

    def trained_with_policy(self) -> list[nn.Parameter]:
        own = self.own_parameters()
        return [parameter for parameter in self.parameters() if parameter not in own]

    def own_parameters(self) -> set[nn.Parameter]:
        """Those for which they have optimisers of their own."""
        own = {p for adam in self.modules() if isinstance(adam, Adam) for p in adam.trained}
        for optimiser in optimisers_in(self).values():
            own.update(
                p for group in getattr(optimiser, "param_groups", ()) for p in group["params"]
            )
        return own

    def draws(self) -> dict[str, Draw]:
        return {table: draw for hook in self._hooks for table, draw in hook.draws().items()}

    def hold_policy(self, round: Round, steps: int) -> bool:
        return any(hook.holds_policy(round, steps) for hook in self._hooks)

    def backward(self, minibatch: Minibatch) -> Metrics:
        """Add their gradients to the algorithm's, whether a kernel or autograd made those."""
        metrics: Metrics = {}
        for hook in self._hooks:
            match hook.loss(minibatch):
                case None:
                    pass
                case (Tensor() as loss, Mapping() as own) if loss.numel() == 1:
                    loss.backward(retain_graph=True)  # the next may use the same unrolled memory
                    metrics |= {name: float(value) for name, value in own.items()}
                case other:
                    raise InputError(
                        f"{type(hook).__name__}.loss gave {other!r:.80}. Wanted: (a scalar "
                        "tensor, a dict of metrics), or None."
                    )
        return metrics


def steps_for_hooks(
    policy: Policy, batch: Batch, rows: slice, draw: Draw, device: torch.device
) -> tuple[Tensors, Tensor]:
    steps, actions, _ = unroll_batch(policy, batch[rows], draw, batch.observations, device)
    return steps, actions[:, 0]


def mean_metrics(rows: Iterable[Mapping[str, float]]) -> Metrics:
    """Each metric's mean over the rows that have it."""
    columns = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            columns[name].append(float(value))
    return {name: float(np.mean(values)) for name, values in columns.items()}
