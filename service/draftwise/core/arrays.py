"""Operations on dataclasses whose fields are arrays with one element per case."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def map_fields(function: Callable[..., Any], *values: T) -> T:
    """Apply `function` to the matching fields of `values`, recursing into nested dataclasses."""
    first: Any = values[0]
    fields = zip(*(vars(value).values() for value in values), strict=True)
    mapped: T = type(first)(
        *[
            map_fields(function, *field_values)
            if _is_dataclass(field_values[0])
            else function(*field_values)
            for field_values in fields
        ]
    )
    return mapped


def select_cases(value: T, index: Any) -> T:
    """Return `value` with the numpy `index` applied to every array field, recursively."""
    fields = vars(value).values()
    return type(value)(
        *[
            field[index] if type(field) is np.ndarray else select_cases(field, index)
            for field in fields
        ]
    )


def _is_dataclass(field: object) -> bool:
    return hasattr(field, "__dataclass_fields__")
