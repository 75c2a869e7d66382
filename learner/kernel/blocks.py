"""The kernel's layout of a batch, `[blocks, features, BLOCK]`, and its matrix products.

A block is `BLOCK` rows, and the last is filled up with zeros. In this layout no product needs to
copy its operands first, as BLAS does.
"""

from typing import Any

import numpy as np

from learner.kernel.lanes import BLOCK, REGISTER, compiled, inlined, lanes, registers, total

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
def product(weight: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """`weight` is `[outputs, inputs]`, with any strides."""
    result, last = empty(len(inputs), len(weight)), len(weight) - 1
    x, y = lanes(inputs), lanes(result)
    for block in range(len(x)):
        for o in range(0, len(weight), 4):
            p, q, r = min(o + 1, last), min(o + 2, last), min(o + 3, last)  # the last may repeat
            a = b = c = d = 0.0
            for i in range(weight.shape[1]):
                value = x[block, i]
                a += weight[o, i] * value
                b += weight[p, i] * value
                c += weight[q, i] * value
                d += weight[r, i] * value
            y[block, o], y[block, p], y[block, q], y[block, r] = a, b, c, d
    return result


@compiled
def outer_product(deltas: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """`[outputs, inputs]`, summed over the rows: the gradient of `product`'s weight."""
    outputs, width = deltas.shape[1], inputs.shape[1]
    result, d, x = np.empty((outputs, width), np.float32), registers(deltas), registers(inputs)
    for o in range(0, outputs, 3):  # 3 x 4 sums and their operands fill 16 registers
        p, q = min(o + 1, outputs - 1), min(o + 2, outputs - 1)
        for i in range(0, width, 4):
            j, k, m = min(i + 1, width - 1), min(i + 2, width - 1), min(i + 3, width - 1)
            zero = x[0, 0, 0] < x[0, 0, 0]
            a = b = c = e = zero, zero, zero
            for block in range(len(x)):
                for n in range(BLOCK // REGISTER):
                    three = d[block, o, n], d[block, p, n], d[block, q, n]
                    a, b = _add(a, three, x[block, i, n]), _add(b, three, x[block, j, n])
                    c, e = _add(c, three, x[block, k, n]), _add(e, three, x[block, m, n])
            result[o, i], result[p, i], result[q, i] = _totals(a)
            result[o, j], result[p, j], result[q, j] = _totals(b)
            result[o, k], result[p, k], result[q, k] = _totals(c)
            result[o, m], result[p, m], result[q, m] = _totals(e)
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


@inlined
def _add(sums: Any, factors: Any, value: Any) -> Any:
    return sums[0] + factors[0] * value, sums[1] + factors[1] * value, sums[2] + factors[2] * value


@inlined
def _totals(sums: Any) -> Any:
    return total(sums[0]), total(sums[1]), total(sums[2])
