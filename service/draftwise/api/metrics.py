"""Prometheus metrics. No label value comes from the caller, which bounds the cardinality."""

from http import HTTPMethod
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_METHODS = frozenset(HTTPMethod)
_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    """Request counters and latency histograms.

    With several workers, each writes its values to files in the directory that `draftwise serve`
    sets as PROMETHEUS_MULTIPROC_DIR.
    """

    def __init__(self, shared_directory: Path | None) -> None:
        self._registry = CollectorRegistry()
        local_registry = None if shared_directory else self._registry
        labels = ("method", "route")
        self._requests = Counter(
            "draftwise_requests", "Requests answered.", (*labels, "status"), registry=local_registry
        )
        self._durations = Histogram(
            "draftwise_request_duration_seconds",
            "Time to answer.",
            labels,
            buckets=_BUCKETS_S,
            registry=local_registry,
        )
        self._database_up = Gauge(
            "draftwise_database_up",
            "1 if the last read succeeded.",
            multiprocess_mode="mostrecent",
            registry=local_registry,
        )
        if shared_directory:
            MultiProcessCollector(self._registry, str(shared_directory))  # type: ignore[no-untyped-call]

    def record_request(self, method: str, route: str, status: int, duration_s: float) -> None:
        """Count one request, and record its `duration_s`."""
        method = method if method in _METHODS else "other"
        self._requests.labels(method, route, status).inc()
        self._durations.labels(method, route).observe(duration_s)

    def render_text(self, *, database_up: bool) -> bytes:
        """Return all metrics in the Prometheus text format."""
        self._database_up.set(database_up)
        return generate_latest(self._registry)
