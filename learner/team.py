"""Data-parallel learners: each takes a part of every minibatch, and all take the same steps."""

import os
import socket
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from datetime import timedelta
from threading import Thread

import psutil
import torch
from torch import Tensor, distributed, nn

from learner.plan import TeamBroken, TeamPlan


class Team:
    """One learner alone. Where there are more, each must make the same calls in the same order."""

    rank, size = 0, 1

    def concatenate(self, own: Tensor) -> Tensor:
        """Every learner's rows, by rank."""
        return own

    def average(self, parameters: Iterable[nn.Parameter], weight: int, number: float = 0) -> float:
        """Give each gradient its mean over the learners, by their weights. Likewise `number`."""
        return number

    def copy_from_first(self, tensors: Iterable[Tensor]) -> None:
        """In place."""

    @contextmanager
    def together(self) -> Iterator[None]:
        """If the block fails for one learner, it raises for all."""
        yield

    def counts(self, own: int) -> list[int]:
        return [own]


class DistributedTeam(Team):
    def __init__(self, plan: TeamPlan, device: torch.device) -> None:
        self.rank, self.size = plan.rank, plan.size
        self._device, self._timeout = device, timedelta(seconds=plan.seconds)
        self._store = distributed.HashStore()
        self._joined: Future[None] | None = None

    def join(self, address: str, heard: Mapping[str, bytes]) -> tuple[bool, dict[str, bytes]]:
        """Whether it has joined, and what the others must hear. Call it until all have joined.

        torch's own rendezvous would listen on every interface, and look its clients up in the DNS.
        """
        if self._joined is None:
            self._joined = Future()
            Thread(target=self._connect, args=(address, self._joined), daemon=True).start()
        for key, value in heard.items():
            self._store.set(key, value)  # type: ignore[arg-type]
        if done := self._joined.done():
            with _collective():
                self._joined.result()
        return done, {key: self._store.get(key) for key in self._store.list_keys()}

    def concatenate(self, own: Tensor) -> Tensor:
        counts = self.counts(len(own))
        padded = own.new_zeros(max(counts), *own.shape[1:])
        padded[: len(own)] = own
        return torch.cat([p[:n] for p, n in zip(self._gather(padded), counts, strict=True)])

    def counts(self, own: int) -> list[int]:
        return torch.cat(self._gather(torch.tensor([own], device=self._device))).tolist()

    @torch.no_grad()
    def average(self, parameters: Iterable[nn.Parameter], weight: int, number: float = 0) -> float:
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in trained]
        given = [1, number, *(parameter.grad is not None for parameter in trained)]
        numbers = torch.tensor(given, dtype=torch.float32, device=self._device)
        flat = torch.cat([numbers, *(gradient.flatten() for gradient in gradients)]).mul_(weight)
        with _collective():
            distributed.all_reduce(flat)
        numbers, *means = flat.div_(flat[0].clone()).split([len(given), *map(torch.numel, trained)])
        _, number, *present = numbers.tolist()
        for parameter, gradient, mean, used in zip(trained, gradients, means, present, strict=True):
            if used:  # else it stays without one, and an optimiser passes it over
                parameter.grad = gradient.copy_(mean.view_as(gradient))
        return number

    @torch.no_grad()
    def copy_from_first(self, tensors: Iterable[Tensor]) -> None:
        by_type = defaultdict(list)
        for tensor in tensors:
            by_type[tensor.dtype].append(tensor)
        for alike in by_type.values():
            flat = torch.cat([tensor.flatten().to(self._device) for tensor in alike])
            with _collective():
                distributed.broadcast(flat.view(torch.uint8), 0)
            for tensor, part in zip(alike, flat.split([*map(torch.numel, alike)]), strict=True):
                tensor.copy_(part.view_as(tensor))

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.counts(0)
            raise
        if not all(self.counts(1)):
            raise TeamBroken("another learner has failed")

    def _gather(self, own: Tensor) -> list[Tensor]:
        everyone = [torch.empty_like(own) for _ in range(self.size)]
        with _collective():
            distributed.all_gather(everyone, own)
        return everyone

    def _connect(self, address: str, joined: Future[None]) -> None:
        try:
            _listen_at(address)
            backend = "nccl" if self._device.type == "cuda" else "gloo"
            if backend == "gloo":
                _wait_for_turns()
            distributed.init_process_group(
                backend,
                store=self._store,
                rank=self.rank,
                world_size=self.size,
                timeout=self._timeout,
            )
            self.counts(0)  # NCCL connects only now
            joined.set_result(None)
        except Exception as error:
            joined.set_exception(error)


@contextmanager
def _collective() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # gloo has no type of its own
        raise TeamBroken(f"the learners cannot reach each other: {error}") from error


def _listen_at(address: str) -> None:
    """gloo and NCCL would go by the host's name, which often leads to loopback."""
    for name, own in psutil.net_if_addrs().items():
        if any(a.address == address for a in own if a.family in (socket.AF_INET, socket.AF_INET6)):
            for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
                os.environ.setdefault(variable, name)


def _wait_for_turns() -> None:
    """The threads that this one starts will not interrupt another when they wake.

    gloo's poller would interrupt its own sender on a busy core, and then spin for that one's lock.
    """
    if sys.platform == "linux":
        with suppress(OSError):  # a sandbox may refuse, and it is only quicker
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
