"""Summarize windows as a workload and a distribution of load."""

from collections.abc import Mapping, Sequence
from math import log2
from statistics import fmean
from typing import Any

from draftwise.cli.monitor.windows import Window
from draftwise.core.grouping import group_by
from draftwise.core.serving.workload import MAX_CONCURRENCY, Workload
from draftwise.core.values import MAX_TOKENS

BINS_PER_DOUBLING = 2
_ARRIVAL_FIELDS = {"request_rate_per_s", "burstiness", "total_requests"}


def build_workload(declared: Workload, windows: Sequence[Window]) -> dict[str, Any]:
    """Return the fields of `declared` with the load, lengths and hit rate of `windows`."""
    traffic = [window.traffic for window in windows]
    requests = [hour.requests for hour in traffic]
    prompt_tokens = [hour.requests * hour.input_tokens.mean for hour in traffic]
    input_tokens = _clip(fmean([hour.input_tokens.mean for hour in traffic], requests), MAX_TOKENS)
    output_tokens = fmean([hour.output_tokens.mean for hour in traffic], requests)
    hit_rate = fmean([hour.prefix_cache_hit_rate for hour in traffic], prompt_tokens)
    loads = _list_loads(windows)
    return declared.model_dump(exclude=_ARRIVAL_FIELDS) | {
        "concurrency": _average_loads(loads) if loads else declared.concurrency,
        "input_tokens": input_tokens,
        "output_tokens": _clip(output_tokens, MAX_TOKENS),
        "prefix_cache_hit_rate": round(hit_rate, 3),
        "shared_prefix_tokens": min(declared.shared_prefix_tokens, input_tokens),
    }


def compute_load_weights(windows: Sequence[Window]) -> Mapping[int, float]:
    """Return the share of requests in flight by concurrency, or nothing without load samples."""
    loads = sorted(_list_loads(windows))
    bins = group_by(loads, lambda load: round(BINS_PER_DOUBLING * log2(load)))
    total, weights = sum(loads), dict[int, float]()
    for samples in bins.values():
        concurrency = _average_loads(samples)
        weights[concurrency] = weights.get(concurrency, 0) + sum(samples) / total
    return weights


def _list_loads(windows: Sequence[Window]) -> list[float]:
    """Return the nonzero load samples. Traffic too light for any sample to see has a load of 1."""
    samples = [load for window in windows for load in window.loads]
    return [max(load, 1) for load in samples if load] or ([1.0] if samples else [])


def _average_loads(loads: Sequence[float]) -> int:
    """Return the mean concurrency that a request sees, which weights each of `loads` by itself."""
    return _clip(fmean(loads, loads), MAX_CONCURRENCY)


def _clip(value: float, maximum: int) -> int:
    return min(max(round(value), 1), maximum)
