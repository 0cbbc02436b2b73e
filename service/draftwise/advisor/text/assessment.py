"""The verdict on the current setting."""

from typing import Any

from draftwise.advisor.current import CurrentSetting
from draftwise.advisor.text.speedup import format_speedup
from draftwise.core.planning.decision import MIN_DEPLOY_SPEEDUP, Decision
from draftwise.core.planning.server_config import ServerConfig
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.schema.assessment import Assessment

_IDLE_SCHEDULE = "its schedule drafts nothing at this load, which only a simulation prices."


def build_assessment(
    decision: Decision[Any], current: CurrentSetting, chosen: ServerConfig
) -> Assessment:
    status = "cannot_start" if current.start_error else decision.status
    if status == "optimal" and current.has_prefill_mismatch:
        status = "suboptimal"
    return Assessment(
        status="harmful" if current.rejects_workload else status,
        speedup_over_current=decision.speedup_over_current,
        reason=_explain_status(decision, current, chosen),
    )


def describe_config(config: ServerConfig, *, with_checkpoint: bool = True) -> str:
    if config.candidate is None:
        return "no speculation"
    lengths = "on a schedule from" if config.schedule else "at"
    candidate = config.candidate
    title = candidate.title if with_checkpoint else MECHANISMS[candidate.config.method].title
    return f"{title} {lengths} D = {config.draft_length}"


def _explain_status(decision: Decision[Any], current: CurrentSetting, chosen: ServerConfig) -> str:
    if current.start_error:
        return f"Your command cannot start: {current.start_error}"
    if current.rejects_workload:
        return f"Your command is harmful: it starts, but {current.unknown_reason}"
    outcome, gain = decision.current, decision.speedup_over_current
    if not (current.config and outcome and gain):
        return f"Your command cannot be judged: {current.unknown_reason or _IDLE_SCHEDULE}"
    running, status = describe_config(current.config), decision.status
    speedup = format_speedup(outcome.score / decision.baseline.score)
    if status == "optimal" and current.has_prefill_mismatch:
        return (
            f"Your command is suboptimal: {running} is right for the decode worker, but a prefill"
            " worker does not match it, and so does not transfer the cache that it expects."
        )
    if status == "optimal":
        margin = f"{MIN_DEPLOY_SPEEDUP - 1:.0%}"
        return f"Your command is optimal: nothing gains {margin} over {running}."
    is_same = describe_config(chosen) == running
    replacement = "the same with the edited limits" if is_same else describe_config(chosen)
    change = f"{replacement} is {format_speedup(gain)} as fast"
    if status == "harmful":
        return (
            f"Your command is harmful: {running} runs at {speedup} of the baseline, and {change}."
        )
    if outcome.rejected_requests > decision.chosen.rejected_requests:
        violation = f"rejects {outcome.rejected_requests:,} requests"
    elif outcome.limit_ratio > max(decision.chosen.limit_ratio, 1):
        violation = "misses the limits"
    else:
        violation = f"gives {speedup}"
    return f"Your command is suboptimal: with {running} it {violation}, and {change}."
