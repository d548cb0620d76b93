"""Constrained types for the items of lists and mappings."""

from typing import Annotated, TypeVar

from annotated_types import Ge, Gt, Interval, Len, MinLen

T = TypeVar("T")
PositiveInt = Annotated[int, Ge(1)]
PositiveFloat = Annotated[float, Gt(0)]
UnitFraction = Annotated[float, Interval(ge=0, le=1)]
OpenUnitFraction = Annotated[float, Interval(gt=0, lt=1)]
Pair = Annotated[list[T], Len(2, 2)]
NonEmptyList = Annotated[list[T], MinLen(1)]
