"""The kernel's layout of a batch, `[blocks, features, BLOCK]`.

A block is `BLOCK` rows, and the last is filled up with zeros.
"""

import numpy as np

from learner.kernel.lanes import BLOCK, compiled, inlined, lanes, total

_CACHE_LINE = 16  # floats. A register that lies across two takes twice as long to load.


@inlined
def empty(blocks: int, features: int) -> np.ndarray:
    size = blocks * features * BLOCK
    memory = np.empty(size + _CACHE_LINE, np.float32)
    first = -(np.int64(memory.ctypes.data) // 4) % _CACHE_LINE
    return memory[first : first + size].reshape(blocks, features, BLOCK)


@compiled
def in_blocks(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Those rows of `[N, features]`."""
    result = empty(-(-len(rows) // BLOCK), values.shape[1])
    if len(rows) % BLOCK:
        result[-1] = 0
    for n in range(len(rows)):
        row, block, lane = rows[n], n // BLOCK, n % BLOCK
        for i in range(values.shape[1]):
            result[block, i, lane] = values[row, i]
    return result


@compiled
def summed(values: np.ndarray) -> np.ndarray:
    """`[features]`, over the rows."""
    x, result = lanes(values), np.empty(values.shape[1], np.float32)
    for i in range(len(result)):
        partial = 0.0
        for block in range(len(x)):
            partial += x[block, i]
        result[i] = total(partial)
    return result
