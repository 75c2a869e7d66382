"""Constants that are repeated for each row of a batch.

On an actor's small arrays, broadcasting takes numpy longer than the arithmetic does.
"""

import numpy as np


class Repeated:
    def __init__(self, *constants: np.ndarray) -> None:
        self._constants = constants
        self._last: tuple[tuple[int, ...], tuple[np.ndarray, ...]] = (), constants

    def __call__(self, *leading: int) -> tuple[np.ndarray, ...]:
        """Each as `[*leading, *its shape]`."""
        last = self._last
        if last[0] != leading:
            whole = (np.full((*leading, *c.shape), c, c.dtype) for c in self._constants)
            last = self._last = leading, tuple(whole)
        return last[1]
