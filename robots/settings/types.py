"""Numbers with a range, for the annotations of settings."""

from typing import Annotated

from annotated_types import Ge, Gt, Le

type Count = Annotated[int, Gt(0)]
type Whole = Annotated[int, Ge(0)]
type Positive = Annotated[float, Gt(0)]
type NonNegative = Annotated[float, Ge(0)]
type Share = Annotated[float, Ge(0), Le(1)]
