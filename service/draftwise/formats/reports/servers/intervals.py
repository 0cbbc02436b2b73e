"""Compute throughput and queue state from the periodic lines of a server log."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from draftwise.core.grouping import group_by
from draftwise.formats.reports.parsed_report import MetricScope, ServerState, SpeedMetrics

FULL_LOAD_FRACTION = 0.8
MIN_INTERVALS = 3


class Interval(NamedTuple):
    engine: str
    running: float
    tokens_per_s: float
    duration: float
    """A weight for averaging, in any unit."""
    waiting: float = 0.0
    cache_usage: float | None = None


def compute_steady_speed(intervals: Iterable[Interval]) -> SpeedMetrics:
    """Return the mean throughput and concurrency at full load, summed over data-parallel ranks.

    Intervals that begin or end below full load are excluded, because they would understate it.
    """
    by_engine = group_by(intervals, lambda interval: interval.engine)
    engines = [_filter_full_load(series) for series in by_engine.values()]
    if not engines or any(len(series) < MIN_INTERVALS for series in engines):
        return SpeedMetrics()
    return SpeedMetrics(
        MetricScope.INTERVALS,
        output_tokens_per_s=sum(
            fmean(
                [interval.tokens_per_s for interval in series],
                [interval.duration for interval in series],
            )
            for series in engines
        ),
        concurrency=sum(fmean(interval.running for interval in series) for series in engines),
        notes=(
            f"The log's throughput is the mean of its {sum(map(len, engines))} intervals at"
            " full load.",
        ),
    )


def compute_peak_load_state(intervals: Sequence[Interval]) -> ServerState:
    """Return the median KV cache usage and queue length of the intervals near peak load."""
    peak_requests = max((interval.running + interval.waiting for interval in intervals), default=0)
    busiest = [
        interval
        for interval in intervals
        if interval.running + interval.waiting >= FULL_LOAD_FRACTION * peak_requests > 0
    ]
    usages = [interval.cache_usage for interval in busiest if interval.cache_usage is not None]
    if len(usages) < MIN_INTERVALS:
        return ServerState()
    engine_count = len({interval.engine for interval in busiest})
    return ServerState(
        kv_cache_usage=min(median(usages), 1.0),
        waiting_requests=engine_count * median(interval.waiting for interval in busiest),
    )


def _filter_full_load(series: list[Interval]) -> list[Interval]:
    min_running = max(FULL_LOAD_FRACTION * max(interval.running for interval in series), 1)
    return [
        current
        for previous, current in pairwise(series)
        if min(previous.running, current.running) >= min_running
        and current.tokens_per_s
        and current.duration
    ]
