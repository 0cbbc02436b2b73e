"""Read one deployment's traffic from Prometheus, and store its new windows as observations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, cast

from draftwise.cli.monitor.prometheus import PrometheusClient
from draftwise.cli.monitor.runs import build_run_fields
from draftwise.cli.monitor.windows import ENGINE_METRICS, WINDOW_S, Window, fetch_windows
from draftwise.cli.monitor.workloads import build_workload, compute_load_weights
from draftwise.core.errors import InvalidInputError
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.text_formatting import format_utc_time
from draftwise.core.values import MAX_DRAFT_LENGTH, Method, ResponseWarning
from draftwise.formats.commands.dialects.base import CommandDrafter
from draftwise.formats.commands.reader import CommandText
from draftwise.schema.history import HistoryPoint
from draftwise.schema.observations import ObservationRequest
from draftwise.schema.request import DrafterRequest, RecommendRequest

if TYPE_CHECKING:
    from draftwise.cli.local import LocalService
    from draftwise.cli.remote import RemoteService

DAY_S = 24 * 3600
MAX_TRAFFIC_AGE_S = 3 * 3600
_SETUP_FIELDS = (
    "command",
    "command_files",
    "server",
    "model",
    "gpu",
    "deployment",
    "scope",
    "deployment_name",
)


@dataclass(frozen=True)
class ObservedTraffic:
    """The last day that had traffic, and the history of the lookback."""

    end_time: datetime
    workload: Mapping[str, Any]
    weight_by_concurrency: Mapping[int, float]
    history: Sequence[HistoryPoint]
    warnings: Sequence[ResponseWarning]


def ingest_traffic(
    request: RecommendRequest,
    matchers: Sequence[str],
    end_times: range,
    prometheus: PrometheusClient,
    service: "LocalService | RemoteService",
) -> ObservedTraffic:
    """Store the windows among `end_times` that are newer than the deployment's latest observation.

    Older ones are never stored again, so an edit of the launch file does not relabel them.
    """
    if request.scope is None:
        raise InvalidInputError("scope cannot be null, since the metrics are stored in it.")
    answer = service.recommend(request)
    metrics = ENGINE_METRICS[answer.deployment.engine]
    history = _fetch_history(request, service)
    stored_until_s = int(history[-1].observed_at.timestamp()) if history else 0
    skipped_count = max((stored_until_s - DAY_S - end_times[0]) // WINDOW_S, 0)
    queried_times = end_times[min(skipped_count, len(end_times) - 1) :]
    group_count = answer.deployment.attention_data_parallel
    windows = fetch_windows(prometheus, metrics, matchers, queried_times, group_count)
    if not windows:
        raise InvalidInputError(
            f"Prometheus has no complete hour of {metrics.exporter.prefix}"
            f"{metrics.traffic.requests} and {metrics.traffic.input_tokens} with traffic. Check"
            " prometheus_selector, --lookback, and that the engine's metrics are scraped."
        )
    warnings = _check_latest_window(windows[-1], end_times[-1])
    drafter = parse_drafter(request)
    if _is_modelled(drafter) and not (
        answer.assessment and answer.assessment.status == "cannot_start"
    ):
        observations, run_warnings = _build_observations(request, drafter, windows)
        warnings += run_warnings
        if new := [item for end_s, item in observations.items() if end_s > stored_until_s]:
            service.add_observations(new)
            history = _fetch_history(request, service)
    day = [window for window in windows if window.end_s > windows[-1].end_s - DAY_S]
    workload = build_workload(request.workload, day)
    return ObservedTraffic(
        _convert_time(windows[-1].end_s),
        workload,
        compute_load_weights(day) or {workload["concurrency"]: 1.0},
        [point for point in history if point.observed_at >= _convert_time(end_times[0])],
        warnings,
    )


def parse_drafter(request: RecommendRequest) -> CommandDrafter | None:
    """Return the speculation settings of `request.command`, or None if it has none."""
    files = request.command_files or {}
    command = CommandText(request.command or "", files, server_name=request.server)
    if "drafter" in command.server.unknown_fields:
        return CommandDrafter(None, None, None)
    return command.server.setup.drafter


def _is_modelled(drafter: CommandDrafter | None) -> bool:
    return drafter is None or (
        drafter.method in MECHANISMS
        and 0 < (drafter.draft_length or 0) <= MAX_DRAFT_LENGTH
        and not drafter.tree_depth
    )


def _fetch_history(
    request: RecommendRequest, service: "LocalService | RemoteService"
) -> list[HistoryPoint]:
    histories = service.list_histories(request.scope or "", request.deployment_name or "")
    return [point for history in histories for point in history.points]


def _build_observations(
    request: RecommendRequest, drafter: CommandDrafter | None, windows: Sequence[Window]
) -> tuple[dict[int, ObservationRequest], list[ResponseWarning]]:
    """Return the observations by window end, and a warning if the latest window has none."""
    method = cast(Method, drafter.method) if drafter else None
    setup = {name: getattr(request, name) for name in _SETUP_FIELDS}
    setup["drafter"] = _find_declared_drafter(request, drafter)
    observations, warnings = {}, list[ResponseWarning]()
    for window in windows:
        try:
            run_fields, warnings = build_run_fields(window, method, drafter), []
        except InvalidInputError as error:
            message = (
                "The latest metrics do not match the launch file, and were not stored:"
                f" {str(error).rstrip('.')}. This is expected during a rollout."
            )
            warnings = [ResponseWarning(code="metrics_mismatch", message=message)]
            continue
        if run_fields:
            observations[window.end_s] = ObservationRequest(
                **setup,
                **run_fields,
                workload=Workload(**build_workload(request.workload, [window])),
                observed_at=_convert_time(window.end_s),
            )
        elif drafter and all(length for _, length in drafter.schedule):
            message = (
                "The latest metrics have no acceptance, so the AL is from earlier observations or"
                " published figures. Check that production runs the launch file."
            )
            warnings = [ResponseWarning(code="metrics_missing", message=message)]
    return observations, warnings


def _find_declared_drafter(
    request: RecommendRequest, drafter: CommandDrafter | None
) -> DrafterRequest | None:
    """Return the item of `request.drafters` that gives the shape of the running `drafter`."""
    for declared in request.drafters or ():
        is_running = drafter and (declared.method, declared.checkpoint) == drafter[:2]
        if is_running and (declared.model or declared.hf_config):
            return declared.model_copy(update={"draft_lengths": None, "acceptance": None})
    return None


def _check_latest_window(window: Window, latest_end_s: int) -> list[ResponseWarning]:
    warnings = []
    if latest_end_s - window.end_s >= MAX_TRAFFIC_AGE_S:
        message = (
            f"The latest traffic ended at {format_utc_time(_convert_time(window.end_s))}, and"
            " the verdict is for the day before that. Check that the pods are scraped."
        )
        warnings.append(ResponseWarning(code="metrics_stale", message=message))
    if not window.loads:
        message = (
            "The latest metrics have no gauge of running requests, so the load is from earlier"
            " hours or from the inventory's workload.concurrency."
        )
        warnings.append(ResponseWarning(code="metrics_missing", message=message))
    return warnings


def _convert_time(time_s: int) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)
