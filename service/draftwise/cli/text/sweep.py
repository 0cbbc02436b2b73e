"""Format the answer of a sweep."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from draftwise.cli.output import format_answer_warnings, format_launch
from draftwise.cli.terminal import format_number, format_table, join_sections, wrap_paragraph
from draftwise.cli.text.recommend import QUEUEING_LABEL, format_evidence
from draftwise.schema.launch import Launch
from draftwise.schema.sweep import (
    Frontier,
    LoadPoint,
    OperatingPoint,
    Plan,
    Series,
    SweepAnswer,
    Variant,
)

_LOAD_HEADERS = (
    ">Concurrency",
    "Drafter",
    ">D",
    ">Speedup",
    ">TPOT ms",
    ">without",
    ">Tokens/s",
    ">without",
    "Checkpoint",
)
_LIMIT_HEADERS = (
    ">TP",
    ">Replicas",
    ">Concurrency",
    "Drafter",
    ">D",
    ">TPOT ms",
    ">TTFT ms",
    ">Tokens/s per GPU",
    ">Cost per million",
)
_VARIANT_HEADERS = (
    "Design",
    ">Parameters",
    ">G",
    ">D",
    ">Speedup",
    ">TPOT ms",
    ">without",
    ">Capacity",
    ">AL",
    ">AL needed",
)


def get_recommended_plan(plan: Plan) -> tuple[float, Launch | None]:
    """Return the speedup and command of the schedule if it is recommended, else of the fixed D."""
    if plan.schedule_recommended and plan.schedule_speedup and plan.schedule_launch:
        return plan.schedule_speedup, plan.schedule_launch
    return plan.speedup, plan.launch


def list_launches(answer: SweepAnswer) -> list[Launch | None]:
    """Return the best command within the limits for each prompt length, or else each plan's."""
    best = [next(frontiers).at_limit for _, frontiers in _group_by_input_tokens(answer)]
    return [at_limit.launch for at_limit in best if at_limit] or [
        get_recommended_plan(series.plan)[1] for series in answer.series
    ]


def format_sweep(answer: SweepAnswer, *, with_series: bool, show_info: bool) -> list[str]:
    launches = list_launches(answer)
    assessment = answer.series[0].assessment
    with_plans = len(answer.series) > 1 and not answer.frontiers[0].at_limit
    return join_sections(
        wrap_paragraph(answer.summary),
        wrap_paragraph(assessment.reason) if assessment and len(answer.series) == 1 else [],
        *(_format_series(series, with_plans) for series in answer.series if with_series),
        *(
            _format_limit_table(length, list(frontiers))
            for length, frontiers in _group_by_input_tokens(answer)
        ),
        format_table(_VARIANT_HEADERS, map(_format_variant_row, answer.variants))
        if answer.variants
        else [],
        [format_evidence(answer.evidence), *format_answer_warnings(answer, show_info=show_info)],
        format_launch(launches[0]) if len(launches) == 1 else [],
    )


def _group_by_input_tokens(answer: SweepAnswer) -> Iterator[tuple[float, Iterator[Frontier]]]:
    return groupby(answer.frontiers, key=lambda frontier: frontier.input_tokens)


def _format_series(series: Series, with_plan: bool) -> list[str]:
    title = f"Tensor parallel {series.tensor_parallel}, {series.input_tokens:,.0f} input tokens"
    plan = wrap_paragraph(series.plan.explanation) if with_plan else []
    return [title, *format_table(_LOAD_HEADERS, map(_format_load_row, series.points)), *plan]


def _format_load_row(point: LoadPoint) -> tuple[object, ...]:
    best, baseline = point.best, point.baseline
    return (
        point.concurrency,
        best.method,
        best.draft_length,
        f"{best.speedup:.2f}×",
        f"{best.tpot_ms:.2f}",
        f"{baseline.tpot_ms:.2f}",
        f"{best.output_tokens_per_s:,.0f}",
        f"{baseline.output_tokens_per_s:,.0f}",
        f"{best.checkpoint or ''} {'' if best.fits else QUEUEING_LABEL}".strip(),
    )


def _format_limit_table(input_tokens: float, frontiers: Sequence[Frontier]) -> list[str]:
    """Format the operating points of `frontiers` at the limit, omitting empty columns."""
    rows = [
        (f"{frontier.gpu}, {title}", *_format_operating_point(point))
        for frontier in frontiers
        if (limit := frontier.at_limit)
        for title, point in (("best choice", limit.speculative), ("baseline", limit.baseline))
    ]
    titles = (f"At the limit, {input_tokens:,.0f} input tokens", *_LIMIT_HEADERS)
    filled = [index for index, column in enumerate(zip(*rows, strict=True)) if set(column) != {"-"}]
    if len(filled) < 2:
        return []
    return format_table(
        [titles[index] for index in filled], ([row[index] for index in filled] for row in rows)
    )


def _format_operating_point(point: OperatingPoint | None) -> tuple[object, ...]:
    if point is None:
        return tuple("-" * len(_LIMIT_HEADERS))
    return (
        point.tensor_parallel,
        format_number(point.replicas, ",d"),
        point.concurrency,
        point.method,
        point.draft_length,
        f"{point.tpot_ms:.2f}",
        f"{point.ttft_ms:,.0f}",
        f"{point.tokens_per_s_per_gpu:,.0f}",
        format_number(point.cost_per_million_output_tokens, ",.3f"),
    )


def _format_variant_row(variant: Variant) -> tuple[object, ...]:
    title = (
        f"{variant.parameter.replace('_', '-')}={variant.value}"
        if variant.parameter
        else "as given"
    )
    size = (f"{variant.total_parameters / 1e9:.2f}B", format_number(variant.group_size, "d"))
    best, baseline = variant.best, variant.baseline
    if best is None or baseline is None:
        return (f"{title} (does not fit)", *size, *"-" * (len(_VARIANT_HEADERS) - 3))
    times = (f"{best.speedup:.2f}×", f"{best.tpot_ms:.2f}", f"{baseline.tpot_ms:.2f}")
    lengths = (
        f"{best.acceptance_length:.2f}",
        format_number(variant.required_acceptance_length, ".2f"),
    )
    return (
        title if best.fits else f"{title} {QUEUEING_LABEL}",
        *size,
        best.draft_length,
        *times,
        best.max_concurrency,
        *lengths,
    )
