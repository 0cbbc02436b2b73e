"""Format the answer of a simulation."""

from draftwise.cli.output import format_answer_warnings, format_launch
from draftwise.cli.terminal import format_table, join_sections, wrap_paragraph
from draftwise.cli.text.recommend import (
    AVAILABILITY_LABELS,
    CURRENT_LABEL,
    format_assessment,
    format_evidence,
)
from draftwise.core.text_formatting import format_quantity
from draftwise.schema.simulation import SimulateAnswer, SimulatedChoice, SimulatedRun

_HEADERS = (
    "Drafter",
    ">D",
    ">Speedup",
    ">TTFT p50",
    ">p99 (80% interval)",
    ">TPOT p50",
    ">p99 (80% interval)",
    ">Tokens/s",
    ">Cached",
    "Checkpoint",
)


def format_simulation(answer: SimulateAnswer, *, has_limits: bool, show_info: bool) -> list[str]:
    baseline, current = answer.baseline, answer.current
    settings: list[tuple[SimulatedChoice, str]] = [(current, CURRENT_LABEL)] if current else []
    settings += [
        (candidate, AVAILABILITY_LABELS.get(candidate.availability, ""))
        for candidate in answer.candidates
    ]
    rows = [
        ("none", 0, "1.00×", *_format_metrics(baseline), _format_note(baseline, has_limits)),
        *(_format_row(setting, label, has_limits) for setting, label in settings),
    ]
    return join_sections(
        format_assessment(answer.assessment),
        wrap_paragraph(answer.recommendation.summary),
        wrap_paragraph(_describe_traffic(answer)),
        format_table(_HEADERS, rows),
        [format_evidence(answer.evidence), *format_answer_warnings(answer, show_info=show_info)],
        format_launch(answer.launch),
    )


def _describe_traffic(answer: SimulateAnswer) -> str:
    workload = answer.workload
    rate = workload.request_rate_per_s
    load = f"{rate:.3g} a second" if rate else f"concurrency {workload.concurrency:,}"
    return (
        f"{answer.requests:,} requests at {load}, of {workload.input_tokens:,.0f} ±"
        f" {workload.input_tokens_sd:,.0f} tokens in and {workload.output_tokens:,.0f} ±"
        f" {workload.output_tokens_sd:,.0f} out, at tensor parallel"
        f" {answer.deployment.tensor_parallel}. Times are in ms."
    )


def _format_row(setting: SimulatedChoice, label: str, has_limits: bool) -> tuple[object, ...]:
    lengths = [tier.draft_length for tier in setting.schedule]
    notes = (setting.checkpoint, label, _format_note(setting, has_limits))
    return (
        setting.method,
        f"{lengths[0]} to {lengths[-1]}" if lengths else setting.draft_length,
        f"{setting.speedup:.2f}×",
        *_format_metrics(setting),
        " ".join(filter(None, notes)),
    )


def _format_note(run: SimulatedRun, has_limits: bool) -> str:
    """Format the row's note on rejected requests, however few, and on missed limits."""
    count = run.rejected_requests
    notes = [f"(rejects {format_quantity(count, 'request')})"] if count else []
    if has_limits and not run.meets_limits:
        notes.append("(misses the limits)")
    return " ".join(notes)


def _format_metrics(run: SimulatedRun) -> tuple[str, ...]:
    return (
        f"{run.ttft_ms.p50:,.0f}",
        "{:,.0f} ({:,.0f} to {:,.0f})".format(run.ttft_ms.p99, *run.ttft_p99_interval_ms),
        f"{run.tpot_ms.p50:,.1f}",
        "{:,.1f} ({:,.1f} to {:,.1f})".format(run.tpot_ms.p99, *run.tpot_p99_interval_ms),
        f"{run.output_tokens_per_s:,.0f}",
        f"{run.prefix_cache_hit_rate:.0%}",
    )
