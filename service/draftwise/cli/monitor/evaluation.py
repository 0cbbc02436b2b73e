"""Judge every entry of an inventory over the range of load that Prometheus recorded."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from draftwise.cli.inventory.editing import EditReport, edit_entries
from draftwise.cli.inventory.evaluation import evaluate_entry
from draftwise.cli.inventory.loader import Entry
from draftwise.cli.monitor.ingestion import ObservedTraffic, ingest_traffic, parse_drafter
from draftwise.cli.monitor.prometheus import PrometheusClient
from draftwise.cli.monitor.selector import parse_selector
from draftwise.cli.monitor.windows import WINDOW_S, get_latest_window_end
from draftwise.cli.text.sweep import get_recommended_plan
from draftwise.core.errors import InvalidInputError
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.draft_schedule import Tiers
from draftwise.core.values import ResponseWarning, sort_by_severity
from draftwise.schema.answer import Choice
from draftwise.schema.assessment import Assessment
from draftwise.schema.launch import Launch
from draftwise.schema.request import RecommendRequest
from draftwise.schema.sweep import SweepRequest

if TYPE_CHECKING:
    from draftwise.cli.local import LocalService
    from draftwise.cli.remote import RemoteService


@dataclass(frozen=True)
class RangeVerdict:
    """A `Verdict` over a range of load."""

    assessment: Assessment | None
    current: Choice | None
    """At the busiest load where it drafts, as is `recommendation`."""
    recommendation: Choice | None
    warnings: Sequence[ResponseWarning]
    launch: Launch | None
    """None if the current setting is kept."""
    start_error: str | None
    current_speedup: float | None
    current_schedule: Tiers
    recommended_schedule: Tiers
    traffic: ObservedTraffic


class Monitor:
    """One pass over an inventory. Each entry's metrics are read once, before any edit."""

    def __init__(
        self, prometheus: PrometheusClient, service: "LocalService | RemoteService", lookback_s: int
    ) -> None:
        self._prometheus, self._service = prometheus, service
        end_s = get_latest_window_end(time.time())
        self._end_times = range(
            end_s - (lookback_s // WINDOW_S - 1) * WINDOW_S, end_s + 1, WINDOW_S
        )
        self._selectors = dict[str, str | None]()
        self._traffic = dict[str, ObservedTraffic]()

    def evaluate_entries(self, entries: Sequence[Entry], *, write: bool = False) -> EditReport:
        """Return each entry's `RangeVerdict` or error. With `write`, edit its files first."""
        self._selectors = {entry.name: entry.prometheus_selector for entry in entries}
        if write:
            return edit_entries(entries, self._judge_request)
        return EditReport(
            {entry.name: evaluate_entry(entry, self._judge_request) for entry in entries}
        )

    def _judge_request(self, request: RecommendRequest) -> RangeVerdict:
        name = request.deployment_name or ""
        if name not in self._traffic:
            matchers = parse_selector(self._selectors[name])
            self._traffic[name] = ingest_traffic(
                request, matchers, self._end_times, self._prometheus, self._service
            )
        traffic = self._traffic[name]
        weights = traffic.weight_by_concurrency
        fields = {field: getattr(request, field) for field in request.model_fields_set} | {
            "workload": Workload(**traffic.workload),
            "weight_by_concurrency": weights,
        }
        answer = self._service.sweep(SweepRequest(**fields))
        series, drafter = answer.series[0], parse_drafter(request)
        if series.assessment is None:
            raise InvalidInputError("The service is too old to assess a range of load. Upgrade it.")
        points = sorted(series.points, key=lambda point: -weights[point.concurrency])
        launch = get_recommended_plan(series.plan)[1]
        tiers = [(tier.max_concurrency, tier.draft_length) for tier in series.plan.schedule]
        warnings = [*traffic.warnings, *answer.warnings]
        verdict = RangeVerdict(
            series.assessment,
            next((point.current for point in points if point.current), None),
            next((point.recommended for point in points if point.recommended), None),
            sort_by_severity(warnings),
            launch,
            answer.start_error,
            series.current_speedup,
            drafter.schedule if drafter else (),
            tiers if launch and launch is series.plan.schedule_launch else (),
            traffic,
        )
        if series.assessment.status != "optimal":
            return verdict
        return replace(verdict, recommended_schedule=verdict.current_schedule, launch=None)
