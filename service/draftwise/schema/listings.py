"""Response models of the list and health routes."""

from typing import Generic, TypeVar

from draftwise.core.values import Engine, ResponseWarning, Value

Item = TypeVar("Item")


class Page(Value, Generic[Item]):
    """One page of a list."""

    items: list[Item]
    """The entries, in order of name. Calibrations come oldest first."""
    total: int
    """The item count of the whole list."""


class CalibrationSummary(Value):
    """A stored calibration."""

    id: str
    """The id that a request can pin."""
    gpu: str | None
    """The GPU that it was measured on. Null for an engine's analytic default."""
    engine: Engine
    """The engine whose kernels were timed."""
    source: str
    """Where the timings come from."""
    active: bool
    """Whether requests that pin no calibration use it."""
    builtin: bool
    """Whether it ships with Draftwise."""
    parent: str | None
    """The calibration that was active when it was fitted. Null for a built-in one."""
    warnings: tuple[ResponseWarning, ...] = ()
    """After activation: the GPUs that still use a descendant of it."""


class Health(Value):
    """The service's state."""

    status: str
    """`ok`."""
