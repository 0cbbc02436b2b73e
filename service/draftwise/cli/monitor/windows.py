"""Query a deployment's metrics, and group them into windows of one hour."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from draftwise.cli.monitor.prometheus import PrometheusClient
from draftwise.core.errors import InvalidInputError
from draftwise.core.values import Engine
from draftwise.formats.reports.parsed_report import MetricScope
from draftwise.formats.reports.servers import sglang_metrics, trtllm_metrics, vllm_metrics
from draftwise.formats.reports.servers.scrapes import Exporter, Scrape, Series
from draftwise.formats.traces.scrape import (
    SGLANG_TRAFFIC,
    VLLM_TRAFFIC,
    ScrapedTraffic,
    TrafficMetrics,
    compute_traffic,
)

WINDOW_S = 3600
LOAD_STEP_S = 300
# A window is read this long after its end, so that late samples have arrived.
INGESTION_DELAY_S = 300


class EngineMetrics(NamedTuple):
    exporter: Exporter
    traffic: TrafficMetrics
    running: str
    waiting: str

    @property
    def counters(self) -> list[str]:
        """The counters to query. Histogram buckets are left out, as they are many series."""
        buckets = {self.traffic.input_buckets, self.traffic.output_buckets}
        return sorted({*self.exporter.counters, *self.traffic} - buckets)


_TRTLLM_TRAFFIC = TrafficMetrics(
    requests=trtllm_metrics.REQUESTS,
    input_tokens=trtllm_metrics.PROMPTED,
    output_tokens=trtllm_metrics.GENERATED,
    input_buckets="",
    output_buckets="",
    cache_hits=trtllm_metrics.CACHED,
    cache_queries=trtllm_metrics.PROMPTED,
)
ENGINE_METRICS: Mapping[Engine, EngineMetrics] = {
    "vllm": EngineMetrics(
        vllm_metrics.EXPORTER, VLLM_TRAFFIC, vllm_metrics.RUNNING, vllm_metrics.WAITING
    ),
    "sglang": EngineMetrics(
        sglang_metrics.EXPORTER, SGLANG_TRAFFIC, sglang_metrics.RUNNING, sglang_metrics.WAITING
    ),
    "trtllm": EngineMetrics(
        trtllm_metrics.EXPORTER, _TRTLLM_TRAFFIC, trtllm_metrics.RUNNING, trtllm_metrics.WAITING
    ),
}
_GROUP_LABELS = f"model_name, {vllm_metrics.POSITION_LABEL}, {trtllm_metrics.POSITION_LABEL}"
# SGLang can repeat a group's gauge for each of these ranks.
_DUPLICATE_LABELS = "tp_rank, pp_rank, moe_ep_rank"


@dataclass(frozen=True)
class Window:
    """One hour of all pods' traffic."""

    end_s: int
    scrape: Scrape
    """The increase of every counter, and the mean of every gauge."""
    traffic: ScrapedTraffic
    loads: Sequence[float]
    """Samples of the requests in flight on one replica. Empty if the gauge is missing."""


def get_latest_window_end(now_s: float) -> int:
    return int(now_s - INGESTION_DELAY_S) // WINDOW_S * WINDOW_S


def fetch_windows(
    client: PrometheusClient,
    metrics: EngineMetrics,
    matchers: Sequence[str],
    end_times: range,
    group_count: int,
) -> list[Window]:
    """Return the windows that end at `end_times` and have finished requests, oldest first.

    `group_count` is the number of data-parallel groups in a replica.
    """
    prefix, selector = metrics.exporter.prefix, f"{{{', '.join(matchers)}}}"
    # `increase` precedes `sum`, so that it sees each pod's counter resets.
    counter_queries = {
        name: f"sum by ({_GROUP_LABELS}) (increase({prefix}{name}{selector}[{WINDOW_S}s]))"
        for name in metrics.counters
    }
    gauge_queries = {
        name: f"avg(avg_over_time(({prefix}{name}{selector} > 0)[{WINDOW_S}s:60s]))"
        for name in metrics.exporter.gauges - {metrics.running}
    }
    counters, gauges = (
        _fetch_by_time(client, queries, end_times) for queries in (counter_queries, gauge_queries)
    )
    loads = _fetch_loads(client, metrics, matchers, end_times)
    windows, models = [], set[str]()
    for end_s in sorted(counters):
        scrape = Scrape(
            metrics.exporter, counters[end_s], gauges[end_s], {}, MetricScope.BETWEEN_SCRAPES
        )
        try:
            traffic = compute_traffic(scrape, metrics.traffic)
        except InvalidInputError:
            continue  # No request finished.
        requests = scrape.sum_counter_by_label(metrics.traffic.requests, "model_name")
        if len(models := {model for model, count in requests.items() if count}) == 1:
            samples = [group_count * load for load in loads[end_s]]
            windows.append(Window(end_s, scrape, traffic, samples))
    if len(models) > 1:
        raise InvalidInputError(
            f"prometheus_selector matches the models {', '.join(sorted(models))}. Add a matcher"
            " for model_name."
        )
    return windows


def _fetch_by_time(
    client: PrometheusClient, queries: Mapping[str, str], times: range
) -> defaultdict[int, dict[Series, float]]:
    """Return the values of `queries`, which are keyed by metric name, at each of `times`."""
    by_time = defaultdict[int, dict[Series, float]](dict)
    for name, query in queries.items():
        for labels, values in client.query_range(query, times).items():
            for time, value in values.items():
                by_time[time][name, labels] = value
    return by_time


def _fetch_loads(
    client: PrometheusClient, metrics: EngineMetrics, matchers: Sequence[str], end_times: range
) -> defaultdict[int, list[float]]:
    """Return samples of the requests in flight in each data-parallel group, by window end."""
    # SGLang's total has no `priority`, and its breakdown would count the requests again.
    extra_matchers = ['priority=""'] if metrics.exporter is sglang_metrics.EXPORTER else []
    selector = f"{{{', '.join([*matchers, *extra_matchers])}}}"
    running, waiting = (
        f"max without ({_DUPLICATE_LABELS}) ({metrics.exporter.prefix}{name}{selector})"
        for name in (metrics.running, metrics.waiting)
    )
    times = range(end_times[0] - WINDOW_S + LOAD_STEP_S, end_times[-1] + 1, LOAD_STEP_S)
    matrix = client.query_range(f"({running} + {waiting}) or {running}", times)
    loads = defaultdict[int, list[float]](list)
    for time, load in chain.from_iterable(values.items() for values in matrix.values()):
        loads[time + -time % WINDOW_S].append(max(load, 0))
    return loads
