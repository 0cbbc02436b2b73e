"""Select the observation to evict when a scope or the service is full."""

from collections.abc import Sequence

from draftwise.core.grouping import group_by
from draftwise.observations.scope import MAX_ACCEPTANCE_RUNS, get_series_key
from draftwise.schema.observations import Observation

# A monitored series keeps at least this many runs.
MIN_MONITORED_RUNS = 8


def select_evicted_run(stored: Sequence[Observation], new: Observation) -> Observation | None:
    """Return the oldest run of the longest series that may lose one, or None. It can be `new`.

    A monitored series (single runs with explicit times) yields to any run. Any other series yields
    only to its own runs, once it is longer than what an answer uses.
    """
    new_key = get_series_key(new)
    evictable = [
        runs
        for key, runs in group_by([*stored, new], get_series_key).items()
        if (_is_monitored(runs[0]) and len(runs) > MIN_MONITORED_RUNS)
        or (key == new_key and len(runs) > MAX_ACCEPTANCE_RUNS)
    ]
    return min(max(evictable, key=len, default=()), key=lambda run: run.observed_at, default=None)


def _is_monitored(run: Observation) -> bool:
    return run.has_explicit_time and not run.is_pair
