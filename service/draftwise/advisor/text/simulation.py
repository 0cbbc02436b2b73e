"""A simulation's decision in one paragraph."""

from math import ceil

from draftwise.advisor.simulate.runs import TrialResult
from draftwise.advisor.text.assessment import describe_config
from draftwise.advisor.text.recommendation import START_ERROR_HEADLINE
from draftwise.advisor.text.speedup import format_speedup
from draftwise.core.planning.decision import Decision
from draftwise.schema.simulation import Limits, SimulatedRun


def write_headline(decision: Decision[TrialResult], start_error: str | None) -> str:
    """Return what to do, in one short sentence."""
    if start_error:
        return START_ERROR_HEADLINE
    config = decision.chosen.setting.trial.config
    if decision.chosen.limit_ratio > 1:
        return "No setting meets the limits."
    if not decision.chosen.setting.run.meets_limits:
        return "Some requests are too long to be served."
    if not config.candidate:
        return "Do not speculate."
    verb, speedup = "Keep" if decision.keeps_current else "Use", format_speedup(decision.speedup)
    return f"{verb} {describe_config(config, with_checkpoint=False)} for a {speedup} speedup."


def write_summary(decision: Decision[TrialResult], limits: Limits, *, by_latency: bool) -> str:
    chosen, baseline = decision.chosen, decision.baseline.setting.run
    config, run = chosen.setting.trial.config, chosen.setting.run
    times = (
        f"p99 is {run.tpot_ms.p99:,.1f} ms per output token and {run.ttft_ms.p99:,.0f} ms to the"
        f" first, at {run.output_tokens_per_s:,.0f} tokens a second"
    )
    if config.candidate:
        metric = "mean time per output token" if by_latency else "tokens per second"
        text = (
            f"{'Keep' if decision.keeps_current else 'Use'} {describe_config(config)}, for"
            f" {format_speedup(decision.speedup)} in {metric}. With it, {times}. Without"
            f" speculation they are {baseline.tpot_ms.p99:,.1f} ms, {baseline.ttft_ms.p99:,.0f} ms"
            f" and {baseline.output_tokens_per_s:,.0f}."
        )
    else:
        text = f"Do not speculate. No setting does clearly better. Without speculation, {times}."
    if chosen.limit_ratio > 1:
        return (
            "No setting meets the limits. The nearest at the upper end of its 80% intervals"
            f" follows. {text} {_describe_next_step(run, limits)}"
        )
    if not run.meets_limits:
        rejected = f"Requests that are too long to be served: {run.rejected_requests:,}."
        return f"{rejected} For the others: {text}"
    if not chosen.limit_ratio:
        return text
    only = "" if baseline.meets_limits else ", and the baseline does not"
    return (
        f"{text} At the upper end of the 80% intervals, it meets the limits with"
        f" {1 - chosen.limit_ratio:.0%} to spare{only}."
    )


def _describe_next_step(run: SimulatedRun, limits: Limits) -> str:
    """Return the deployment changes to try, and the limits that `run` would meet."""
    required_limits = " and ".join(
        f"{ceil(upper_ms):,} ms {unit}"
        for limit_ms, (_, upper_ms), unit in (
            (limits.tpot_p99_ms, run.tpot_p99_interval_ms, "a token"),
            (limits.ttft_p99_ms, run.ttft_p99_interval_ms, "to the first token"),
        )
        if limit_ms and upper_ms > limit_ms
    )
    return (
        "Next, try more GPUs per replica, or a lower load for each of more replicas. Otherwise"
        f" allow a p99 of {required_limits}."
    )
