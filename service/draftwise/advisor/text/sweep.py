"""Write the summary of a sweep."""

from collections.abc import Sequence

from draftwise.advisor.text.load import describe_rate
from draftwise.advisor.text.recommendation import START_ERROR_HEADLINE
from draftwise.core.planning.schedules import RangePlan
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.text_formatting import format_quantity
from draftwise.schema.sweep import AtLimit, Frontier, OperatingPoint, Series, SweepRequest


def write_headline(series: Series, frontiers: Sequence[Frontier], start_error: str | None) -> str:
    """Return the best set-up within the limits, or else the gain across loads, in one sentence."""
    if start_error:
        return START_ERROR_HEADLINE
    if (at_limit := frontiers[0].at_limit) is None:
        return _describe_load_range(series)
    if (best := at_limit.speculative) is None:
        return "No set-up meets the limits."
    if (cost := best.cost_per_million_output_tokens) is None:
        return f"Run {_describe_fleet(best)}."
    return f"{best.gpu} is cheapest, at {cost:,.3f} a million output tokens."


def write_summary(request: SweepRequest, series: Series, frontiers: Sequence[Frontier]) -> str:
    """Summarize the best fleet if `request` has limits, or else the plan for the load range."""
    at_limit = frontiers[0].at_limit
    if at_limit is None:
        return f"{_describe_load_range(series)} {series.plan.explanation}"
    if at_limit.speculative is None:
        limits = _describe_limits(request)
        return (
            f"No load meets {limits or 'this rate'}. Next, try a faster GPU, more GPUs per replica"
            f" or quantized weights{', or raise a limit' if limits else ''}."
        )
    text = _describe_best_fleet(request, at_limit, at_limit.speculative)
    if len({frontier.gpu for frontier in frontiers}) > 1 and not request.gpu_prices_per_hour:
        text += " Without prices, the GPUs are ranked by their output."
    return text


def _describe_load_range(series: Series) -> str:
    first, last, stop = series.points[0], series.points[-1], series.stops_paying_at_concurrency
    if stop == first.concurrency:
        return (
            f"Speculation does not pay at any concurrency from {first.concurrency} to"
            f" {last.concurrency}."
        )
    best = max(series.points, key=lambda point: point.best.speedup)
    end = (
        f"stops paying at {stop}"
        if stop
        else f"still pays at {last.concurrency}, the highest swept"
    )
    return (
        f"At equal concurrency, speculation gains up to {best.best.speedup:.2f}×, at concurrency"
        f" {best.concurrency}, and {end}."
    )


def _describe_best_fleet(request: SweepRequest, at_limit: AtLimit, best: OperatingPoint) -> str:
    rate, limits, baseline = (
        request.workload.request_rate_per_s,
        _describe_limits(request),
        at_limit.baseline,
    )
    aim = f"For {describe_rate(rate)}" if rate else "For the most output"
    drafter = "no speculation"
    if best.method != "none":
        checkpoint = f" ({best.checkpoint})" if best.checkpoint else ""
        drafter = f"{MECHANISMS[best.method].title}{checkpoint} at D = {best.draft_length}"
    cost = _format_cost(best, ", and a million cost")
    fleet = _describe_fleet(best)
    text = (
        f"{aim}{limits and f' within {limits}'}, run {fleet}, with {drafter}. A token takes"
        f" {best.tpot_ms:,.1f} ms and the first {best.ttft_ms:,.0f} ms{cost}."
    )
    if baseline is None:
        return f"{text} That is possible only with speculation."
    if best.method == "none":
        return text
    baseline_cost = _format_cost(baseline, ", at a cost of")
    text += f" The baseline's best is {_describe_fleet(baseline)}{baseline_cost}."
    if (saved := at_limit.gpus_saved_share or 0) > 1e-9:
        return f"{text} Speculation frees {saved:.0%} of the GPUs."
    return f"{text} That is no more GPUs, but a token then takes {baseline.tpot_ms:,.1f} ms."


def _describe_limits(request: SweepRequest) -> str:
    descriptions = [
        f"{limit_ms:g} ms {unit}"
        for limit_ms, unit in (
            (request.tpot_limit_ms, "a token"),
            (request.ttft_limit_ms, "to the first token"),
        )
        if limit_ms
    ]
    return (
        f"the limit{'s' * (len(descriptions) - 1)} of {' and '.join(descriptions)}"
        if descriptions
        else ""
    )


def _describe_fleet(point: OperatingPoint) -> str:
    replica = f"{point.tensor_parallel} × {point.gpu}"
    if point.replicas:
        return f"{format_quantity(point.replicas, 'replica')} of {replica}"
    return f"{replica} at concurrency {point.concurrency:,}"


def _format_cost(point: OperatingPoint, prefix: str) -> str:
    cost = point.cost_per_million_output_tokens
    return "" if cost is None else f"{prefix} {cost:,.3f}"


def explain_plan(plan: RangePlan | None, no_schedule: str | None, *, is_chosen: bool) -> str:
    if plan is None:
        return "No drafter asked for can be deployed."
    fixed = (
        f"At a fixed D = {plan.draft_length}, {plan.candidate.title} gives {plan.speedup:.2f}× over"
        " the range."
    )
    if not is_chosen:
        return f"No one setting is worth deploying over all of these loads. {fixed}"
    if no_schedule:
        return f"{fixed} {no_schedule}"
    if len(set(plan.schedule)) == 1:
        return f"{fixed} Changing D with the load gains nothing."
    verdict = (
        "so use the schedule"
        if plan.prefers_schedule
        else "not enough more to be worth its risks: keep D fixed"
    )
    return f"{fixed} A schedule gives {plan.schedule_speedup:.2f}×, {verdict}."
