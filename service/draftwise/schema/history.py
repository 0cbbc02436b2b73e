"""The answer of GET /observations/history."""

from datetime import datetime
from typing import Literal

from draftwise.core.values import Method, Value


class HistoryPoint(Value):
    """One observation."""

    observed_at: datetime
    """When it was measured."""
    method: Method | Literal["none"]
    """The mechanism that ran."""
    draft_length: int
    """Its D."""
    concurrency: int
    """Requests in flight on one replica."""
    acceptance_length: float | None
    """The measured AL. Null if there is none."""
    break_even_acceptance_length: float | None
    """The AL at which the speedup is 1, at this concurrency and the setting's latest lengths.

    Null if no AL would do, or if the setting cannot be priced.
    """


class History(Value):
    """One deployment's observations. Those without a name are grouped by model and GPU."""

    deployment_name: str | None
    """As in its observations."""
    model: str | None
    """The name of the latest observation's model."""
    gpu: str
    """The name of its GPU."""
    points: list[HistoryPoint]
    """Oldest first."""
