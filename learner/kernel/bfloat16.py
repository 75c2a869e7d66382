"""Two bfloat16 in the bits of one float32, which some processors multiply and add at once."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from learner.kernel.lanes import HAS_BFLOAT16, REGISTER, Lanes, integers

_HALF, _UPPER = 1 << 15, -1 << 16


def is_halved(precision: str) -> bool:
    """Without the instruction, bfloat16 would be slower than float32."""
    return precision == "bfloat16" and HAS_BFLOAT16


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)

    __hash__ = ir.Type.__hash__


def _words(value: ir.Value) -> ir.Type:
    is_vector = isinstance(value.type, ir.VectorType)
    return ir.VectorType(ir.IntType(32), value.type.count) if is_vector else ir.IntType(32)


@intrinsic
def paired(_: Any, first: types.Type, second: types.Type) -> Any:
    """Of two float32, or two `Lanes`, each rounded to the nearest."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> ir.Value:
        words = _words(given[0])
        low, high = (builder.add(builder.bitcast(each, words), words(_HALF)) for each in given)
        both = builder.or_(builder.lshr(low, words(16)), builder.and_(high, words(_UPPER)))
        return builder.bitcast(both, given[0].type)

    return first(first, first), emit


@intrinsic
def add_pairs(_: Any, sums: types.Type, first: types.Type, second: Lanes) -> Any:
    """`sums`, plus the products of the pairs' first halves and of their second."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> ir.Value:
        casts = zip(given, signature.args, strict=True)
        values = [context.cast(builder, *each, second) for each in casts]
        return (_by_instruction if HAS_BFLOAT16 else _by_halves)(builder, *values)

    return second(sums, first, second), emit


def _by_halves(builder: Any, sums: ir.Value, *pairs: ir.Value) -> ir.Value:
    words = _words(sums)
    for half, operand in ((builder.shl, 16), (builder.and_, _UPPER)):
        bits = (half(builder.bitcast(each, words), words(operand)) for each in pairs)
        sums = builder.fadd(sums, builder.fmul(*(builder.bitcast(b, sums.type) for b in bits)))
    return sums


def _by_instruction(builder: Any, *whole: ir.Value) -> ir.Value:
    floats, halves = ir.VectorType(ir.FloatType(), REGISTER), ir.VectorType(_BFloat(), 2 * REGISTER)
    kind, name = ir.FunctionType(floats, [floats, halves, halves]), "avx512bf16.dpbf16ps.512"
    instruction = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}")
    parts = []
    for first in range(0, whole[0].type.count, REGISTER):
        mask = integers(REGISTER, [*range(first, first + REGISTER)])
        sums, *pairs = (builder.shuffle_vector(each, each, mask) for each in whole)
        parts.append(
            builder.call(instruction, [sums, *(builder.bitcast(p, halves) for p in pairs)])
        )
    while len(parts) > 1:
        mask = integers(count := 2 * parts[0].type.count, [*range(count)])
        parts = [builder.shuffle_vector(*parts[n : n + 2], mask) for n in range(0, len(parts), 2)]
    return parts[0]
