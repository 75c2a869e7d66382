"""Shares out pieces of work among threads."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import torch


class Threads:
    """The pieces and their order are the caller's, so the number of threads changes no result."""

    def __init__(self) -> None:
        self._least = self._count = torch.get_num_threads()
        self._helpers = ThreadPoolExecutor(max(self._least, os.cpu_count() or 1))

    def borrow(self, idle_cores: int) -> None:
        """From now on, use these as well as torch's threads."""
        self._count = self._least + idle_cores

    def map[T, R](self, work: Callable[[T], R], pieces: Sequence[T]) -> list[R]:
        def share(first: int) -> list[R]:
            return [*map(work, pieces[first : first + each])]

        each = math.ceil(len(pieces) / self._count)
        # In the caller's context, which holds numpy's treatment of overflows.
        firsts = range(each, len(pieces), each)
        others = [self._helpers.submit(copy_context().run, share, first) for first in firsts]
        return share(0) + [result for other in others for result in other.result()]
