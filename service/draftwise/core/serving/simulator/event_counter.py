"""Bound the run time of simulations by counting their events as they occur."""

from math import inf

from draftwise.core.errors import InvalidInputError

MAX_EXCESS_PREEMPTIONS = 50_000
"""How far preemptions may outnumber finished requests. It stops a thrashing run early."""


class EventCounter:
    """Counts admissions, prompt chunks, preemptions, completions and per-request changes of D.

    Preemptions and changes of D cannot be estimated before the run. Several runs may share one
    counter. `load_field` is the request's field that an error names.
    """

    def __init__(self, max_events: float = inf, load_field: str = "workload") -> None:
        self._max_events, self._load_field = max_events, load_field
        self._excess_preemptions = 0
        self.event_count = 0

    def count_events(self, count: int = 1) -> None:
        """Add `count` to `event_count`, and raise `InvalidInputError` above `max_events`."""
        self.event_count += count
        if self.event_count > self._max_events:
            raise InvalidInputError(
                f"The simulation exceeds the limit of {self._max_events:,} events, including"
                " preemptions and changes of draft length.",
                self._load_field,
                remedy="Simulate fewer requests, or list fewer drafters and draft lengths.",
            )

    def count_completion(self) -> None:
        self._excess_preemptions = max(self._excess_preemptions - 1, 0)
        self.count_events()

    def count_preemption(self) -> None:
        """Count one preemption, and raise `InvalidInputError` above `MAX_EXCESS_PREEMPTIONS`."""
        self._excess_preemptions += 1
        self.count_events()
        if self._excess_preemptions > MAX_EXCESS_PREEMPTIONS:
            raise InvalidInputError(
                "The KV cache thrashes: preemptions outnumber finished requests by more than"
                f" {MAX_EXCESS_PREEMPTIONS:,}.",
                self._load_field,
                remedy="Lower the load or the limit on running requests, or add GPUs.",
            )
