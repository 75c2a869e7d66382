"""Shares out pieces of work among as many threads as torch has."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import torch


class Threads:
    """The pieces and their order are the caller's, so the number of threads changes no result."""

    def __init__(self) -> None:
        self._count = torch.get_num_threads()
        self._helpers = ThreadPoolExecutor(max(1, self._count - 1))

    def map[T, R](self, work: Callable[[T], R], pieces: Sequence[T]) -> list[R]:
        own = math.ceil(len(pieces) / self._count)
        # In the caller's context, which holds numpy's treatment of overflows.
        others = [self._helpers.submit(copy_context().run, work, each) for each in pieces[own:]]
        return [*map(work, pieces[:own]), *(other.result() for other in others)]
