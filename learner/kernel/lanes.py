"""`Lanes`, a number type for numba that holds a float32 for each of several rows of a batch.

Code that is written for one row then runs on all of them at once, in vector registers. Arithmetic,
`min`, `max`, `abs` and a few functions of `math` work on it, and a comparison gives 0 or 1.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from itertools import batched
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    overload,
    register_jitable,
    register_model,
    type_callable,
)
from numba.np.arrayobj import populate_array

_CHOSEN = numba.config.CPU_FEATURES
_FEATURES = (get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(",")
# The floats in a register, and the rows in a block: four sums of a block take half the registers.
REGISTER, BLOCK = (16, 64) if "+avx512f" in _FEATURES else (8, 16)
HAS_BFLOAT16 = "+avx512bf16" in _FEATURES

compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
inlined = register_jitable(forceinline=True, error_model="numpy")

_FUSED = ["contract"]  # a product and a sum may be one instruction. NaN and infinity stay.


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes{count}")

    def unify(self, context: Any, other: types.Type) -> types.Type | None:
        """So that a sum may start from 0."""
        return self if isinstance(other, types.Number) else None


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.FloatType(), lanes.count))


@lower_cast(types.Number, Lanes)
def _broadcast(context: Any, builder: Any, given: Any, lanes: Lanes, value: ir.Value) -> ir.Value:
    value, zeros = context.cast(builder, value, given, types.float32), integers(lanes.count, 0)
    one = builder.insert_element(context.get_constant_null(lanes), value, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, zeros)


def _view(count: int) -> Callable[[np.ndarray], Any]:
    @intrinsic
    def view(_: Any, array: types.Array) -> Any:
        assert array.layout == "C" and array.dtype == types.float32
        viewed = types.Array(Lanes(count), array.ndim - (count == BLOCK), "C", aligned=False)

        def emit(context: Any, builder: Any, signature: Any, given: Any) -> ir.Value:
            old = context.make_array(array)(context, builder, given[0])
            new, size = context.make_array(viewed)(context, builder), cgutils.intp_t(4 * count)
            shape = [*cgutils.unpack_tuple(builder, old.shape)[:-1], cgutils.intp_t(BLOCK // count)]
            strides = [*cgutils.unpack_tuple(builder, old.strides)[:-1], size]
            data, axes = builder.bitcast(old.data, new.data.type), slice(viewed.ndim)
            populate_array(new, data, shape[axes], strides[axes], size, old.meminfo)
            context.nrt.incref(builder, array, given[0])
            return new._getvalue()

        return viewed(array), emit

    return view


lanes = _view(BLOCK)  # float32 `[..., BLOCK]` as `[...]`
registers = _view(REGISTER)  # as `[..., BLOCK // REGISTER]`


@intrinsic
def totals(_: Any, several: types.UniTuple) -> Any:
    """The sum over the lanes of each of 1, 2 or 4. Together they take fewer shuffles."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> ir.Value:
        values, width = cgutils.unpack_tuple(builder, given[0]), several.dtype.count
        while width := width // 2:  # each sum's halves are added, side by side with the others'
            pairs = list(batched(values, 2))
            count = values[0].type.count * len(pairs[0])
            masks = [[n for n in range(count) if n // width % 2 == half] for half in (0, 1)]
            values = [
                builder.fadd(
                    *(builder.shuffle_vector(p[0], p[-1], integers(len(m), m)) for m in masks)
                )
                for p in pairs
            ]
        sums = [builder.extract_element(values[0], ir.IntType(32)(n)) for n in range(len(several))]
        return context.make_tuple(builder, signature.return_type, sums)

    return types.UniTuple(types.float32, len(several))(several), emit


@intrinsic
def byte_of(_: Any, words: Lanes, place: types.Integer) -> Any:
    """As a number, the byte at that place, 0 to 3, in the memory of each lane."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> ir.Value:
        zeros = integers(words.count, 0)
        first = builder.insert_element(zeros, given[1], ir.IntType(32)(0))
        shift = builder.shl(builder.shuffle_vector(first, first, zeros), integers(words.count, 3))
        shifted = builder.lshr(builder.bitcast(given[0], zeros.type), shift)
        return builder.sitofp(builder.and_(shifted, integers(words.count, 255)), given[0].type)

    return words(words, types.int32), emit


def total(value: Any) -> Any:
    """The sum over the lanes."""
    raise NotImplementedError("only in compiled code")


@overload(total, jit_options={"forceinline": True})
def _total(value: Any) -> Any:
    def of_lanes(value: Any) -> Any:
        return totals((value,))[0]

    def of_number(value: Any) -> Any:  # a sum from 0, until its type is settled
        return np.float32(value)

    return of_lanes if isinstance(value, Lanes) else of_number


def integers(count: int, values: int | list[int]) -> ir.Constant:
    return ir.VectorType(ir.IntType(32), count)(values)


def _define(function: Callable[..., Any], operands: int, emit: Callable[..., ir.Value]) -> None:
    """Let `function` take `Lanes`, with or without a plain number beside them."""

    def result(*given: types.Type) -> Lanes | None:
        return next((each for each in given if isinstance(each, Lanes)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, *p, signature.return_type) for p in pairs))

    if operands == 1:
        type_callable(function)(lambda _: lambda a: result(a))
        lower_builtin(function, Lanes)(lower)
    else:
        type_callable(function)(lambda _: lambda a, b: result(a, b))
        for pair in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(function, *pair)(lower)


def _arithmetic(name: str, builder: Any, a: ir.Value, b: ir.Value) -> ir.Value:
    return getattr(builder, name)(a, b, flags=_FUSED)


def _comparison(sign: str, builder: Any, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(sign, a, b), a.type(1.0), a.type(0.0))


def _bound(sign: str, builder: Any, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(sign, b, a), b, a)  # a NaN in `a` stays


def _function(name: str, builder: Any, a: ir.Value) -> ir.Value:
    kind, name = ir.FunctionType(a.type, [a.type]), f"llvm.{name}.v{a.type.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [a])


def _ldexp(builder: Any, a: ir.Value, power: ir.Value) -> ir.Value:
    bias, shift = (integers(a.type.count, value) for value in (127, 23))
    exponent = builder.shl(builder.add(builder.fptosi(power, bias.type), bias), shift)
    return builder.fmul(a, builder.bitcast(exponent, a.type))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), 2, partial(_arithmetic, _instruction))
    _define(getattr(operator, f"i{_name}"), 2, partial(_arithmetic, _instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "eq": "=="}.items():
    _define(getattr(operator, _name), 2, partial(_comparison, _sign))
for _name in ("sqrt", "floor", "log"):
    _define(getattr(math, _name), 1, partial(_function, _name))
_define(abs, 1, partial(_function, "fabs"))
_define(min, 2, partial(_bound, "<"))
_define(max, 2, partial(_bound, ">"))
_define(math.ldexp, 2, _ldexp)


@overload(math.exp, jit_options={"forceinline": True})
def _exp(x: Any) -> Any:
    """Within 3 parts in 10 million. The C library's would take one lane at a time."""

    def exp(x: Any) -> Any:
        x = min(max(x, -80.0), 80.0)
        power = math.floor(x * (1 / math.log(2)) + 0.5)
        # log 2 in two parts, the first of which has an exact product.
        r = x - power * 0.693359375 - power * (math.log(2) - 0.693359375)
        tail = 1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))
        return math.ldexp(1 + r * (1 + r * (1 / 2 + r * tail)), power)

    return exp if isinstance(x, Lanes) else None


@overload(math.tanh, jit_options={"forceinline": True})
def _tanh(x: Any) -> Any:
    def tanh(x: Any) -> Any:
        return 1 - 2 / (math.exp(x + x) + 1)

    return tanh if isinstance(x, Lanes) else None
