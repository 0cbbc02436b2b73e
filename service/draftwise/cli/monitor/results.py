"""Add the traffic, the history and the edit of a `RangeVerdict` to a deployment's result."""

from dataclasses import replace
from typing import Any

from draftwise.cli.inventory.evaluation import Evaluation, build_result
from draftwise.cli.inventory.loader import Entry
from draftwise.cli.inventory.results import DeploymentResult
from draftwise.cli.monitor.chart import plot_history
from draftwise.cli.monitor.evaluation import RangeVerdict
from draftwise.cli.user_command import format_change
from draftwise.core.text_formatting import format_utc_time


def build_monitor_result(entry: Entry, evaluation: Evaluation) -> DeploymentResult:
    result = build_result(entry, evaluation)
    if not isinstance(evaluation, RangeVerdict):
        return result
    return replace(
        result,
        current_schedule=[length for _, length in evaluation.current_schedule],
        recommended_schedule=[length for _, length in evaluation.recommended_schedule],
        detail_lines=_format_details(entry.name, evaluation),
        extra_fields=_serialize_details(evaluation),
    )


def _format_details(name: str, verdict: RangeVerdict) -> list[str]:
    traffic = verdict.traffic
    workload, loads = traffic.workload, traffic.weight_by_concurrency
    load_range = " to ".join(map(str, dict.fromkeys([min(loads), max(loads)])))
    changes = verdict.launch.changes if verdict.launch else ()
    return [
        f"{name}, in the 24 hours to {format_utc_time(traffic.end_time)}:",
        f"  {load_range} requests per replica, {workload['input_tokens']:,} input and"
        f" {workload['output_tokens']:,} output tokens,"
        f" {workload['prefix_cache_hit_rate']:.0%} of the input cached",
        *plot_history(traffic.history),
        *dict.fromkeys(f"  Change {format_change(change)}" for change in changes),
    ]


def _serialize_details(verdict: RangeVerdict) -> dict[str, Any]:
    """Return the JSON fields. The edited file is left out, since it can hold secrets."""
    traffic = verdict.traffic
    changes = verdict.launch.changes if verdict.launch else ()
    return {
        "current_speedup": verdict.current_speedup,
        "schedule": [
            {"max_concurrency": max_concurrency, "draft_length": draft_length}
            for max_concurrency, draft_length in verdict.recommended_schedule
        ],
        "changes": [change.model_dump(mode="json") for change in changes],
        "workload": traffic.workload,
        "weight_by_concurrency": traffic.weight_by_concurrency,
        "history": [point.model_dump(mode="json") for point in traffic.history],
    }
