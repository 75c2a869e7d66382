"""Matrix products of batches in blocks, which unlike BLAS's need no copy of their operands.

With `halved`, the operands are rounded to bfloat16. The sums are in float32 either way.
"""

from typing import Any

import numpy as np

from learner.kernel.bfloat16 import add_pairs, paired
from learner.kernel.blocks import empty
from learner.kernel.lanes import BLOCK, REGISTER, compiled, inlined, lanes, registers, totals


@compiled
def product(weight: np.ndarray, inputs: np.ndarray, halved: bool) -> np.ndarray:
    """`weight` is `[outputs, inputs]`."""
    if not halved or weight.shape[1] % 2:
        return _product(weight, inputs, False)
    flat, pairs = weight.ravel(), np.empty(weight.size // 2, np.float32)
    for n in range(len(pairs)):
        pairs[n] = paired(flat[2 * n], flat[2 * n + 1])
    return _product(pairs.reshape(len(weight), -1), _paired_features(inputs), True)


@compiled
def transposed_product(weight: np.ndarray, deltas: np.ndarray, halved: bool) -> np.ndarray:
    """The gradient of `product`'s inputs."""
    if not halved or len(weight) % 2:
        return _product(weight.T, deltas, False)
    pairs = np.empty((len(weight) // 2, weight.shape[1]), np.float32)
    for o in range(len(pairs)):
        for i in range(weight.shape[1]):
            pairs[o, i] = paired(weight[2 * o, i], weight[2 * o + 1, i])
    return _product(pairs.T, _paired_features(deltas), True)


@compiled
def outer_product(deltas: np.ndarray, inputs: np.ndarray, halved: bool) -> np.ndarray:
    """The gradient of `product`'s weight."""
    if not halved or len(inputs) % 2:
        return _outer_product(deltas, inputs, False)
    return _outer_product(_paired_blocks(deltas), _paired_blocks(inputs), True)


@inlined
def _product(weight: np.ndarray, inputs: np.ndarray, in_pairs: bool) -> np.ndarray:
    result, last = empty(len(inputs), len(weight)), len(weight) - 1
    x, y = lanes(inputs), lanes(result)
    for block in range(len(x)):
        for o in range(0, len(weight), 4):
            p, q, r = min(o + 1, last), min(o + 2, last), min(o + 3, last)  # the last may repeat
            sums = _zeros(x[0, 0])
            for i in range(weight.shape[1]):
                column = weight[o, i], weight[p, i], weight[q, i], weight[r, i]
                sums = _add(sums, column, x[block, i], in_pairs)
            y[block, o], y[block, p], y[block, q], y[block, r] = sums
    return result


@inlined
def _outer_product(deltas: np.ndarray, inputs: np.ndarray, in_pairs: bool) -> np.ndarray:
    outputs, width = deltas.shape[1], inputs.shape[1]
    result, d, x = np.empty((outputs, width), np.float32), registers(deltas), registers(inputs)
    for i in range(0, width, 4):
        j, k, m = min(i + 1, width - 1), min(i + 2, width - 1), min(i + 3, width - 1)
        for o in range(0, outputs, 3):
            p, q = min(o + 1, outputs - 1), min(o + 2, outputs - 1)
            a = b = c = e = _zeros(x[0, 0, 0])[:3]
            for block in range(len(x)):
                for n in range(BLOCK // REGISTER):
                    # 12 sums, these three and one input at a time just fill 16 registers.
                    three = d[block, o, n], d[block, p, n], d[block, q, n]
                    a = _add3(a, three, x[block, i, n], in_pairs)
                    b = _add3(b, three, x[block, j, n], in_pairs)
                    c = _add3(c, three, x[block, k, n], in_pairs)
                    e = _add3(e, three, x[block, m, n], in_pairs)
            result[o, i], result[o, j], result[o, k], result[o, m] = totals(
                (a[0], b[0], c[0], e[0])
            )
            result[p, i], result[p, j], result[p, k], result[p, m] = totals(
                (a[1], b[1], c[1], e[1])
            )
            result[q, i], result[q, j], result[q, k], result[q, m] = totals(
                (a[2], b[2], c[2], e[2])
            )
    return result


@inlined
def _zeros(like: Any) -> Any:
    zero = like > like
    return zero, zero, zero, zero


@inlined
def _add3(sums: Any, factors: Any, value: Any, in_pairs: bool) -> Any:
    (a, b, c), (e, f, g), x = sums, factors, value
    if in_pairs:
        return add_pairs(a, e, x), add_pairs(b, f, x), add_pairs(c, g, x)
    return a + e * x, b + f * x, c + g * x


@inlined
def _add(sums: Any, factors: Any, value: Any, in_pairs: bool) -> Any:
    (a, b, c, d), (e, f, g, h), x = sums, factors, value
    if in_pairs:
        return add_pairs(a, e, x), add_pairs(b, f, x), add_pairs(c, g, x), add_pairs(d, h, x)
    return a + e * x, b + f * x, c + g * x, d + h * x


@compiled
def _paired_features(values: np.ndarray) -> np.ndarray:
    result = empty(len(values), values.shape[1] // 2)
    x, y = lanes(values), lanes(result)
    for block in range(len(y)):
        for i in range(y.shape[1]):
            y[block, i] = paired(x[block, 2 * i], x[block, 2 * i + 1])
    return result


@compiled
def _paired_blocks(values: np.ndarray) -> np.ndarray:
    result = empty(len(values) // 2, values.shape[1])
    x, y = lanes(values), lanes(result)
    for block in range(len(y)):
        for i in range(y.shape[1]):
            y[block, i] = paired(x[2 * block, i], x[2 * block + 1, i])
    return result
