"""What attaches to an algorithm without being part of it, such as a further term of its loss."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from learner.algorithm import Round, Setup
from policies.policy import Policy
from replay.table import Draw

type Metrics = dict[str, float]


@dataclass(frozen=True)
class Minibatch:
    """One gradient step of the policy."""

    round: Round
    count: int  # gradient steps in one pass over the round's data


class Hook(nn.Module):
    """Built as `cls(setup, **settings)`, before the algorithm's own networks and optimisers."""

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
    """An algorithm's hooks, as one."""

    def __init__(self, setup: Setup, builders: Mapping[str, Callable[[Setup], Hook]]) -> None:
        super().__init__()
        self._hooks: list[Hook] = []
        for name, build in builders.items():
            self.add_module(name, hook := build(setup))
            self._hooks.append(hook)
            setup = hook.setup
        self.setup = setup

    def draws(self) -> dict[str, Draw]:
        return {table: draw for hook in self._hooks for table, draw in hook.draws().items()}

    def hold_policy(self, round: Round, steps: int) -> bool:
        return any(hook.holds_policy(round, steps) for hook in self._hooks)

    def backward(self, minibatch: Minibatch) -> Metrics:
        """Add their gradients to the algorithm's, whether a kernel or autograd made those."""
        metrics: Metrics = {}
        for hook in self._hooks:
            if term := hook.loss(minibatch):
                term[0].backward()
                metrics |= term[1]
        return metrics


def mean_metrics(rows: Iterable[Mapping[str, float]]) -> Metrics:
    """Each metric's mean over the rows that have it."""
    columns = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            columns[name].append(float(value))
    return {name: float(np.mean(values)) for name, values in columns.items()}
