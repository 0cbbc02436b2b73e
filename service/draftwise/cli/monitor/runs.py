"""Convert a window's metrics into the run of an observation."""

from itertools import accumulate
from typing import Any

from draftwise.cli.monitor.windows import Window
from draftwise.core.errors import InvalidInputError
from draftwise.core.values import LOOKUP_METHODS, Method
from draftwise.formats.commands.dialects.base import CommandDrafter
from draftwise.formats.reports.merge import merge_reports
from draftwise.formats.reports.parsed_report import ParsedReport
from draftwise.formats.reports.run_matching import ExpectedRun, select_run
from draftwise.formats.reports.servers.vllm_metrics import VERIFIED_AT
from draftwise.schema.observations import RunRequest

# The ends of requests shorten some drafts. A larger difference means that another D ran too.
DRAFT_LENGTH_TOLERANCE = 0.05


def build_run_fields(
    window: Window, method: Method | None, drafter: CommandDrafter | None
) -> dict[str, Any]:
    """Return the observation's fields for the run in `window`, or none if it has no usable metric.

    `method` and `drafter` are the launch file's, and None without speculation. Raise if the metrics
    contradict them, as they do before and during a rollout.
    """
    report = window.scrape.exporter.build_report(window.scrape)
    if not (method and drafter):
        if report.acceptance:
            raise InvalidInputError("they show speculation, and the file has none")
        tpot_ms = merge_reports([report], ExpectedRun(None, None)).tpot_ms
        return {"baseline": RunRequest(tpot_ms=tpot_ms)} if tpot_ms and window.loads else {}
    if report.acceptance is None:
        return {}
    if not (draft_length := _find_draft_length(window, report, method, drafter)):
        return {}  # The schedule verified no draft.
    expected = ExpectedRun(method, None if drafter.schedule else draft_length)
    measurement = merge_reports([select_run([report], expected)], expected)
    if measurement.acceptance_length is None:
        return {}
    # Prometheus extrapolates each series separately, so the rates can rise slightly.
    rates = tuple(accumulate((measurement.per_position or ())[:draft_length], min))
    has_rates = len(rates) == draft_length
    run = RunRequest(
        acceptance_length=None if has_rates else measurement.acceptance_length,
        per_position=rates if has_rates else None,
        steps=measurement.steps,
        # A time is comparable only at a known load and a single D.
        tpot_ms=measurement.tpot_ms if window.loads and not drafter.schedule else None,
    )
    return {"speculative": run, "draft_length": draft_length}


def _find_draft_length(
    window: Window, report: ParsedReport, method: Method, drafter: CommandDrafter
) -> int:
    """Return the D that the acceptance of `report` applies to. Raise if `drafter` lacks that D."""
    allowed = {length for _, length in drafter.schedule if length} or {drafter.draft_length or 0}
    acceptance, reported = report.acceptance, report.setup.draft_lengths
    if drafter.schedule and acceptance and window.scrape.sum_counter(VERIFIED_AT) is not None:
        # Each position's rate is over the steps that verified it, whatever their tier.
        return min(len(acceptance.per_position), max(allowed))
    drafts = acceptance.drafts_per_step if acceptance and method not in LOOKUP_METHODS else None
    measured = [drafts] if drafts else reported or ([] if drafter.schedule else allowed)
    for length in allowed:
        if any(abs(value / length - 1) <= DRAFT_LENGTH_TOLERANCE for value in measured):
            return length
    shown = f"D = {max(measured):.3g}" if measured else "no D"
    raise InvalidInputError(
        f"they show {shown}, and the file has D = {', '.join(map(str, sorted(allowed)))}"
    )
