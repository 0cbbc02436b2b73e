"""Derive a workload from the request counters in an engine's Prometheus metrics."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf, sqrt
from typing import NamedTuple

from draftwise.core.errors import InvalidInputError
from draftwise.formats.reports.parsed_report import divide_if_positive, make_truncated_error
from draftwise.formats.reports.servers import sglang_metrics, vllm_metrics
from draftwise.formats.reports.servers.scrapes import (
    Exporter,
    Scrape,
    parse_scrape,
    subtract_scrapes,
)
from draftwise.formats.reports.text import normalize_text


class TrafficMetrics(NamedTuple):
    requests: str
    input_tokens: str
    output_tokens: str
    input_buckets: str
    output_buckets: str
    cache_hits: str
    cache_queries: str


VLLM_TRAFFIC = TrafficMetrics(
    "request_prompt_tokens_count",
    "request_prompt_tokens_sum",
    "request_generation_tokens_sum",
    "request_prompt_tokens_bucket",
    "request_generation_tokens_bucket",
    "prefix_cache_hits_total",
    "prefix_cache_queries_total",
)
SGLANG_TRAFFIC = TrafficMetrics(
    "num_requests_total",
    "prompt_tokens_total",
    "generation_tokens_total",
    "prompt_tokens_histogram_bucket",
    "generation_tokens_histogram_bucket",
    "cached_tokens_total",
    "prompt_tokens_total",
)
_EXPORTERS: Mapping[Exporter, TrafficMetrics] = {
    replace(vllm_metrics.EXPORTER, counters=frozenset(VLLM_TRAFFIC)): VLLM_TRAFFIC,
    replace(sglang_metrics.EXPORTER, counters=frozenset(SGLANG_TRAFFIC)): SGLANG_TRAFFIC,
}
_SAMPLE = re.compile(r"(?<![^\s])(?:vllm|sglang):\w{1,100}+(?:\{| [\d+-])")


class LengthStats(NamedTuple):
    mean: float
    deviation: float | None
    """The standard deviation, estimated from the histogram if there is one."""


@dataclass(frozen=True)
class ScrapedTraffic:
    requests: float
    """The number of finished requests."""
    input_tokens: LengthStats
    output_tokens: LengthStats
    prefix_cache_hit_rate: float


def is_scrape(text: str) -> bool:
    return ("vllm:" in text or "sglang:" in text) and bool(_SAMPLE.search(text))


def read_scrape(text: str) -> Scrape:
    text = normalize_text(text)
    for exporter, names in _EXPORTERS.items():
        if scrape := parse_scrape(text, exporter):
            if scrape.sum_counter(names.requests) is None and not exporter.creates_series_on_use:
                raise make_truncated_error(f"the scrape lacks {exporter.prefix}{names.requests}")
            return scrape
    raise InvalidInputError(
        "It holds none of vLLM's or SGLang's counts of requests and their tokens.",
        remedy="Give the engine's complete /metrics output.",
    )


def compute_scraped_traffic(scrapes: Sequence[Scrape]) -> ScrapedTraffic:
    """Return the traffic between `scrapes`, or since the server started if there is only one."""
    scrape = subtract_scrapes(scrapes)
    return compute_traffic(scrape, _EXPORTERS[scrape.exporter])


def compute_traffic(scrape: Scrape, names: TrafficMetrics) -> ScrapedTraffic:
    """Return the traffic that the counters `names` of `scrape` describe."""
    if not (requests := scrape.sum_counter(names.requests)):
        raise InvalidInputError(
            "It counts no finished request.", remedy="Scrape the engine while it is under its load."
        )
    hit_rate = divide_if_positive(
        scrape.sum_counter(names.cache_hits), scrape.sum_counter(names.cache_queries)
    )
    return ScrapedTraffic(
        requests,
        _read_length_stats(scrape, requests, names.input_tokens, names.input_buckets),
        _read_length_stats(scrape, requests, names.output_tokens, names.output_buckets),
        min(hit_rate or 0.0, 1.0),
    )


def _read_length_stats(
    scrape: Scrape, requests: float, sum_metric: str, bucket_metric: str
) -> LengthStats:
    if not (mean := divide_if_positive(scrape.sum_counter(sum_metric), requests)):
        raise make_truncated_error(
            f"the scrape has no tokens in {scrape.exporter.prefix}{sum_metric}"
        )
    try:
        cumulative_counts = {
            float(edge): count
            for edge, count in scrape.sum_counter_by_label(bucket_metric, "le").items()
        }
    except ValueError:
        raise make_truncated_error(f"a bucket of {bucket_metric} has no upper edge") from None
    if cumulative_counts and inf not in cumulative_counts:
        raise make_truncated_error(f"the scrape lacks the last bucket of {bucket_metric}")
    return LengthStats(
        mean,
        _estimate_std(cumulative_counts, mean)
        if len(cumulative_counts) > 1 and cumulative_counts[inf]
        else None,
    )


def _estimate_std(cumulative_counts: Mapping[float, float], mean: float) -> float:
    """Estimate the standard deviation from `cumulative_counts` by upper bucket edge.

    The buckets are wide, but `mean` is exact and gives the relative position within them. Lengths
    in a bucket are modelled as a beta distribution, which is uniform when that position is 0.5.
    """
    edges = [(0.0, 0.0), *sorted(cumulative_counts.items())]
    buckets = [
        (low, high - low if high < inf else low, max(count - below, 0) / cumulative_counts[inf])
        for (low, below), (high, count) in pairwise(edges)
    ]
    min_mean = sum(share * low for low, _, share in buckets)
    relative_position = (mean - min_mean) / (
        sum(share * width for _, width, share in buckets) or inf
    )
    between_variance = sum(
        share * (low + relative_position * width - mean) ** 2 for low, width, share in buckets
    )
    within_variance = (
        sum(share * width**2 for _, width, share in buckets)
        * relative_position
        * (1 - relative_position)
        / 3
    )
    return sqrt(between_variance + max(within_variance, 0.0))
