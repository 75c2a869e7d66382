"""Numbers with a range, for the annotations of settings."""

import math
from collections.abc import Callable
from typing import Annotated, Any

from annotated_types import Ge, Gt, Le
from pydantic import AfterValidator, BeforeValidator, ValidationError, WrapValidator

type Count = Annotated[int, Gt(0)]
type Whole = Annotated[int, Ge(0)]
type Positive = Annotated[float, Gt(0)]
type NonNegative = Annotated[float, Ge(0)]
type Share = Annotated[float, Ge(0), Le(1)]


def _both_ends(value: Any) -> Any:
    ends = list(value) if isinstance(value, list | tuple) else [value]
    return ends * 2 if len(ends) == 1 else ends


def _in_order(ends: tuple[float, float]) -> tuple[float, float]:
    # An assertion's message is shown after the setting's name.
    assert all(map(math.isfinite, ends)) and ends[0] <= ends[1], "it should be [least, most]"
    return ends


# [least, most], or one number for both.
type Interval[T] = Annotated[tuple[T, T], BeforeValidator(_both_ends), AfterValidator(_in_order)]


def one_of(wanted: str) -> WrapValidator:
    """For a union, whose members would otherwise each have a complaint of their own."""

    def check(value: Any, inner: Callable[[Any], Any]) -> Any:
        try:
            return inner(value)
        except ValidationError:
            raise AssertionError(f"it should be {wanted}") from None

    return WrapValidator(check)
