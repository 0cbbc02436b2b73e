"""Export the latest verdicts as Prometheus metrics, and refresh them periodically."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from draftwise.cli.errors import describe_error
from draftwise.cli.inventory.evaluation import Evaluation
from draftwise.cli.inventory.results import DeploymentResult
from draftwise.cli.monitor.evaluation import RangeVerdict
from draftwise.cli.terminal import print_error
from draftwise.core.errors import InvalidInputError
from draftwise.core.planning.decision import Status
from draftwise.core.speculation.draft_schedule import Tiers
from draftwise.schema.answer import Choice

REFRESH_INTERVAL_S = 300
STATUSES = (*get_args(Status), "error")

Rows = Sequence[tuple[DeploymentResult, Evaluation]]


class _Gauge(NamedTuple):
    documentation: str
    read_value: Callable[[RangeVerdict], float | None]


def _get_max_draft_length(choice: Choice | None, schedule: Tiers) -> int:
    return max((length for _, length in schedule), default=choice.draft_length if choice else 0)


def _read_latest_point(field: str) -> Callable[[RangeVerdict], float | None]:
    """Return a reader of `field` in the observation of the latest window, if it was stored."""

    def read_value(verdict: RangeVerdict) -> float | None:
        points, end_time = verdict.traffic.history, verdict.traffic.end_time
        is_stored = points and points[-1].observed_at == end_time
        return getattr(points[-1], field) if is_stored else None

    return read_value


_VERDICT_GAUGES = {
    "current_speedup": _Gauge(
        "The current setting's speedup over no speculation, over the last day's load.",
        lambda verdict: verdict.current_speedup,
    ),
    "speedup_over_current": _Gauge(
        "The recommendation's speedup over the current setting.",
        lambda verdict: verdict.assessment.speedup_over_current if verdict.assessment else None,
    ),
    "acceptance_length": _Gauge(
        "The AL of the latest hour.", _read_latest_point("acceptance_length")
    ),
    "break_even_acceptance_length": _Gauge(
        "The AL at which the speedup is 1, at the latest hour's load.",
        _read_latest_point("break_even_acceptance_length"),
    ),
    "current_draft_length": _Gauge(
        "The current D: 0 without speculation, and the largest of a schedule.",
        lambda verdict: (
            _get_max_draft_length(verdict.current, verdict.current_schedule)
            if verdict.current_speedup
            else None
        ),
    ),
    "recommended_draft_length": _Gauge(
        "The recommended D: 0 without speculation, and the largest of a schedule.",
        lambda verdict: _get_max_draft_length(verdict.recommendation, verdict.recommended_schedule),
    ),
}


class VerdictCollector(Collector):
    """Holds the rows of the last successful refresh, so that an outage resolves no alert."""

    def __init__(self, evaluate: Callable[[], Rows], max_regret: float) -> None:
        self._evaluate, self._max_regret = evaluate, max_regret
        self._rows: Rows = ()
        self._success_time_s = 0.0
        self._is_up = False

    def refresh_rows(self) -> None:
        """Evaluate the inventory again. On failure, print the error and keep the old rows."""
        try:
            self._rows = self._evaluate()
        except Exception as error:
            self._is_up = False
            print_error(describe_error(error)[0])
        else:
            self._success_time_s, self._is_up = time.time(), True

    def collect(self) -> Iterator[GaugeMetricFamily]:
        rows = self._rows
        yield GaugeMetricFamily(
            "draftwise_monitor_up", "Whether the last refresh succeeded.", int(self._is_up)
        )
        yield GaugeMetricFamily(
            "draftwise_monitor_last_success_timestamp_seconds",
            "When a refresh last succeeded, or 0.",
            self._success_time_s,
        )
        status = _create_family("deployment_status", "1 for the deployment's status.", "status")
        failing = _create_family("deployment_failing", "1 if it would make the exit code 1.")
        warning = _create_family("deployment_warning", "1 for each warning above info.", "code")
        for result, _ in rows:
            for name in STATUSES:
                status.add_metric([result.name, name], int(name == result.status))
            failing.add_metric([result.name], int(result.get_outcome(self._max_regret) == "fail"))
            for code in sorted({item.code for item in result.warnings if item.severity != "info"}):
                warning.add_metric([result.name, code], 1)
        yield from (status, failing, warning)
        for name, (documentation, read_value) in _VERDICT_GAUGES.items():
            family = _create_family(name, documentation)
            for result, verdict in rows:
                if isinstance(verdict, RangeVerdict) and (value := read_value(verdict)) is not None:
                    family.add_metric([result.name], value)
            yield family


def _create_family(name: str, documentation: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"draftwise_{name}", documentation, labels=["deployment", *labels])


def serve_verdicts(collector: VerdictCollector, host: str, port: int) -> None:
    """Serve `collector` at `host` and `port`, and refresh it until SIGINT or SIGTERM."""
    registry = CollectorRegistry()
    registry.register(collector)
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        raise InvalidInputError(f"Cannot listen on {host}:{port}: {error}.") from error
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    url_host = f"[{host}]" if ":" in host else host
    with server, suppress(KeyboardInterrupt):
        print_error(f"The exporter is running on http://{url_host}:{server.server_port}/metrics")
        while True:
            collector.refresh_rows()
            time.sleep(REFRESH_INTERVAL_S)
