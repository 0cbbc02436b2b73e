"""A drafter's acceptance length at each D, with its interval and its source."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from draftwise.core.values import Array, ResponseWarning, Value

MAX_URLS = 3

Basis = Literal["request", "observations", "checkpoint", "model", "mechanism"]


class AcceptanceSource(Value):
    """Where a candidate's acceptance comes from."""

    basis: Basis
    """The nearest evidence: the request, its scope, this checkpoint, this mechanism on this model,
    or on any.
    """
    description: str
    """The datasets, and how their measurements were adjusted."""
    urls: Annotated[tuple[str, ...], Field(max_length=MAX_URLS)] = ()
    """The main publications."""


@dataclass(frozen=True, slots=True)
class AcceptanceEstimate:
    """AL at each requested D, with an 80% interval."""

    lengths: Array
    low: Array
    high: Array
    source: AcceptanceSource
    warnings: tuple[ResponseWarning, ...] = ()
