"""Format a recommendation."""

from draftwise.cli.output import format_answer_warnings, format_launch
from draftwise.cli.terminal import format_table, join_sections, wrap_paragraph
from draftwise.cli.text.alternatives import format_alternatives
from draftwise.schema.answer import Candidate, Point, RecommendAnswer, get_best_point
from draftwise.schema.assessment import Assessment
from draftwise.schema.disaggregation import Disaggregation
from draftwise.schema.evidence import Evidence

QUEUEING_LABEL = "(requests queue)"
CURRENT_LABEL = "(your command)"
AVAILABILITY_LABELS = {
    "not_trained": "(nobody has trained one)",
    "not_loadable": "(this engine cannot load it)",
}
_MAX_CANDIDATE_ROWS = 10
_HEADERS = (
    "Drafter",
    ">D",
    ">AL",
    ">Speedup",
    ">80% interval",
    ">TPOT ms",
    ">Tokens/s",
    "Checkpoint",
)


def format_recommend_answer(answer: RecommendAnswer, *, show_info: bool) -> list[str]:
    """Format the assessment of the request's command, if any, and then the recommendation."""
    return join_sections(
        format_assessment(answer.assessment), format_recommendation(answer, show_info=show_info)
    )


def format_assessment(assessment: Assessment | None) -> list[str]:
    return wrap_paragraph(assessment.reason) if assessment else []


def format_recommendation(answer: RecommendAnswer, *, show_info: bool) -> list[str]:
    baseline, shown = answer.baseline, answer.candidates[:_MAX_CANDIDATE_ROWS]
    baseline_row = (
        "none",
        0,
        "1.00",
        "1.00×",
        "",
        f"{baseline.tpot_ms:.2f}",
        f"{baseline.output_tokens_per_s:,.0f}",
        "",
    )
    current_rows = []
    if current := answer.current:
        note = f"{CURRENT_LABEL} {_format_capacity_note(current)}"
        current_rows.append(_format_row(current.method, current.checkpoint, current, note))
    rows = format_table(_HEADERS, [baseline_row, *current_rows, *map(_format_candidate_row, shown)])
    if hidden_count := len(answer.candidates) - len(shown):
        rows.append(f"--json has {hidden_count} more.")
    if answer.disaggregation:
        rows += ["", *_format_disaggregation(answer.disaggregation)]
    notes = [format_evidence(answer.evidence), *format_answer_warnings(answer, show_info=show_info)]
    if answer.next_run:
        notes += wrap_paragraph(f"Measure next: {answer.next_run.reason}")
    return join_sections(
        wrap_paragraph(answer.recommendation.summary),
        rows,
        format_alternatives(answer),
        notes,
        format_launch(answer.launch),
    )


def format_evidence(evidence: Evidence) -> str:
    observation_count = len(evidence.observations)
    return (
        f"Timings: {evidence.timing_basis} ({', '.join(evidence.calibrations)}). Observations used:"
        f" {observation_count}."
    )


def _format_disaggregation(fleet: Disaggregation) -> list[str]:
    return wrap_paragraph(
        f"Each decode worker needs {fleet.prefill_workers_per_decode_worker:.2f} prefill workers,"
        f" against {fleet.baseline_prefill_workers_per_decode_worker:.2f} without speculation. Over"
        f" both pools a GPU gives {fleet.output_tokens_per_s_per_gpu:,.0f} tokens a second, against"
        f" {fleet.baseline_output_tokens_per_s_per_gpu:,.0f}: {fleet.speedup:.2f}×."
    )


def _format_candidate_row(candidate: Candidate) -> tuple[object, ...]:
    point = get_best_point(candidate)
    note = AVAILABILITY_LABELS.get(candidate.availability) or _format_capacity_note(point)
    return _format_row(candidate.method, candidate.checkpoint, point, note)


def _format_row(method: str, checkpoint: str | None, point: Point, note: str) -> tuple[object, ...]:
    return (
        method,
        point.draft_length,
        f"{point.acceptance_length:.2f}",
        f"{point.speedup:.2f}×",
        "{:.2f} to {:.2f}".format(*point.speedup_interval),
        f"{point.tpot_ms:.2f}",
        f"{point.output_tokens_per_s:,.0f}",
        f"{checkpoint or ''} {note}".strip(),
    )


def _format_capacity_note(point: Point) -> str:
    if point.fits:
        return ""
    return QUEUEING_LABEL if point.max_concurrency else "(does not fit)"
